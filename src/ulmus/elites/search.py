"""Ask and tell, for people who evaluate candidates elsewhere."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, Self

from ulmus.core.errors import CandidateError, Spent, UsageError
from ulmus.core.records import Evaluation, Score
from ulmus.elites import breeding
from ulmus.elites.opening import open_evolution
from ulmus.elites.result import ElitesResult
from ulmus.run.jobs import Trial, Waits
from ulmus.run.lifecycle import carries_on
from ulmus.run.result import Result
from ulmus.run.settings import Placement
from ulmus.tasks import scoring
from ulmus.tasks.own import told

_OF_EVALUATION = "timeout", "memory", "sandbox", "allow_unconfined", "stages", "held_out", "budget_time"


@dataclass(frozen=True)
class Candidate:
    """A genome that awaits its score. `key` names it in any later process that opens the same run."""

    key: str
    genome: str


class Search:
    """A run whose candidates you score yourself. Ulmus executes none of them, and so confines none.

    It takes the settings of `evolve`, and keeps the same log. The order of `tell` calls does not matter.

        with ulmus.Search([SEED], out="runs/lab", budget=100) as search:
            while candidates := search.ask():
                for candidate in candidates:
                    search.tell(candidate, measure_somehow(candidate.genome))
    """

    def __init__(
        self, seeds: Sequence[str | Path | Mapping[str, str]], *, out: str | os.PathLike[str], **settings: Any
    ) -> None:
        if unused := sorted(settings.keys() & {*_OF_EVALUATION, *Placement.model_fields}):
            raise UsageError(f"A Search evaluates nothing itself, so it has no use for {unused[0]}.")
        self._stack = contextlib.ExitStack()
        self._run = self._stack.enter_context(open_evolution(told(), Path(out), {"seeds": seeds, **settings}))
        self._stack.push(self._draw_the_rest)
        self._steps = self._all_steps()
        self._asked: dict[str, Trial] = {}
        self._advance()

    @property
    def done(self) -> bool:
        """Whether the budget is spent, or the target reached, and every score is in."""
        return self._run.finished or self._run.header.ended_by is not None

    def ask(self) -> list[Candidate]:
        """New candidates, the seeds first. Empty if the run is done, or needs scores before it can go on."""
        jobs = self._run.jobs
        while jobs.batches and not jobs.trials:
            try:
                replies, save = jobs.ask(jobs.batches[0], Event())
            except Spent:
                jobs.batches.clear()
                self._run.session.end(self._run.session.spending.cap_reached or "")
                break
            save()
            jobs.replied(jobs.batches.popleft(), replies)
            self._advance()
        trials = list(jobs.trials)
        jobs.trials.clear()
        self._asked |= {trial.key: trial for trial in trials}
        return [Candidate(trial.key, trial.genome) for trial in trials]

    def tell(self, candidate: Candidate | str, score: Score | float | Exception) -> None:
        """Record the score of a candidate, or of its key. An exception records a failure."""
        jobs = self._run.jobs
        key = candidate if isinstance(candidate, str) else candidate.key
        trial = self._asked.get(key) or next((trial for trial in jobs.trials if trial.key == key), None)
        if trial is None:
            raise UsageError(
                f"No candidate {key!r} awaits a score: it was told already, or is of another run."
            )
        evaluation = self._evaluation(score, trial)
        jobs.save_evaluation(trial, evaluation)
        if not self._asked.pop(key, None):
            jobs.trials.remove(trial)
        jobs.evaluated(trial, evaluation)
        self._advance()

    def result(self) -> Result:
        """The run so far."""
        return ElitesResult(self._run.log.folder)

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def _draw_the_rest(self, error_kind: type[BaseException] | None = None, *error: object) -> None:
        if error_kind is None:
            breeding.draw_the_rest(self._run, lambda activity: None)

    def _evaluation(self, score: Score | float | Exception, trial: Trial) -> Evaluation:
        """Check a told score. It may have cost a lot, so a malformed one is refused and can be told again."""
        if isinstance(score, Exception):
            return scoring.failure(score if isinstance(score, CandidateError) else CandidateError(str(score)))
        try:
            evaluation = self._run.placed(scoring.check(score), trial)
        except scoring.NotFinite as error:
            return scoring.failure(error)
        except CandidateError as error:
            evaluation = scoring.failure(error)
        if not evaluation.ok:
            raise UsageError(
                f"That score was not recorded: {evaluation.feedback}. Tell an exception for a failure."
            )
        return evaluation

    def _all_steps(self) -> Waits[None]:
        run, goes_on = self._run, True
        while goes_on:
            run.restore_jobs()
            yield from breeding.steps(run, lambda children, progress: None, lambda activity: None)
            goes_on = carries_on(run.session, run.commands, run.steering.has_work, lambda activity: None)
        self._draw_the_rest()

    def _advance(self) -> None:
        try:
            next(self._steps, None)
            self._run.log.flush()
        except BaseException:
            with self._stack:
                raise
