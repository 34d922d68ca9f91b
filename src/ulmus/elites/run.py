"""`evolve`: run MAP-Elites on a task to the end of its budget."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ulmus.core.errors import Announce
from ulmus.core.records import Individual, Progress, out_of
from ulmus.domains.domain import Domain
from ulmus.elites import breeding, held_out, pruning
from ulmus.elites.archives import fill_own
from ulmus.elites.default_folder import origin_of
from ulmus.elites.driving import drive
from ulmus.elites.evolution import Evolution
from ulmus.elites.finding import find
from ulmus.elites.header import Header
from ulmus.elites.opening import open_evolution
from ulmus.elites.recheck import check_best
from ulmus.elites.result import ElitesResult
from ulmus.report.progress import Display
from ulmus.run.lifecycle import Callback, Watch, run_to_end
from ulmus.run.log import Log
from ulmus.run.replay import as_replay_of, open_original
from ulmus.run.result import Result
from ulmus.run.settings import PathLike
from ulmus.tasks.own import Scorer

_PRUNING = 0.1  # of the cap on time, by which pruning may pass it


def evolve(
    task: Scorer | Domain | PathLike,
    /,
    seeds: Sequence[str | Path | Mapping[str, str]] | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callbacks: Iterable[Callback] | Callback = (),
    progress: bool = True,
    replay: PathLike | None = None,
    **settings: Any,
) -> Result:
    """Evolve the seeds, and return the map of the best that was found. The same call again resumes.

    Args:
        task: A scoring function, the path of a task file, a repository's folder (with `edit`, and `time` or
            `score`), the folder of an OpenEvolve or ShinkaEvolve task, a `Domain`, or the name of a
            built-in task such as "sodarace". A scorer gets a `Program` (a string, with language="text")
            and returns a number or a `Score`.
        seeds: The programs to start from. Each is a text, a `Path`, or texts by file name.
        out: The run's folder. By default, one under `runs/` named after the task and its settings.
        config: A YAML file of settings. For a task folder, it may be one of that tool's.
        callbacks: Called with each child and the run's totals, in order. One that returns True stops the run.
        progress: Whether to show progress on standard error.
        replay: The folder of a run whose individuals are to be scored again, with no model.
        settings: `budget`, `model`, `operator`, `seed`, `workers`, `timeout`, `measures`, `description`,
            `minimize`, `draw` and the others in docs/settings.md.

    Raises:
        UlmusError: The setup is broken. A failing candidate is recorded instead.
    """
    source, given = find(task, {"seeds": seeds, **settings}, Path(config) if config else None)
    source = source if source.domain else replace(source, origin=origin_of(task))
    with (
        open_original(replay, out, Header, Log) as original,
        open_evolution(source, None if out is None else Path(out), given, original) as run,
    ):
        if run.owes_check and (run.finished or run.session.is_late()):  # otherwise its steps begin with this
            drive(run, check_best(run), overtime=math.inf)
        if run.finished:  # otherwise its steps do this
            breeding.save_the_best(run)
        run_to_end(MapElites(run), callbacks, progress=progress)
        fill_own(run.parts.archive, run.header, run.log)  # a session that stops at once leaves it behind
        breeding.draw_the_rest(run, partial(print, file=sys.stderr) if progress else lambda activity: None)
    return as_replay_of(replay, ElitesResult(run.log.folder))


class MapElites:
    """An open run as an `Algorithm` of the lifecycle."""

    def __init__(self, run: Evolution) -> None:
        self._run, self.session, self.commands = run, run.session, run.commands
        self._before = run.log.progress(len(run.log) - 1)
        self._is_unverified = False

    @property
    def done(self) -> int:
        return max(0, self.next_id - self._run.first)

    @property
    def next_id(self) -> int:
        return len(self._run.log)

    def is_complete(self) -> bool:
        return self._run.finished and not held_out.is_due(self._run) and not pruning.is_due(self._run)

    def has_work(self) -> bool:
        return self._run.steering.has_work()

    def work(self, watch: Watch, display: Display) -> str | None:
        def note(children: Sequence[Individual], progress: Progress) -> None:
            self._is_unverified |= any(child.unverified for child in children)
            watch(children, progress)

        run = self._run
        run.restore_jobs()
        cap = drive(run, breeding.steps(run, note, display.announce), display.announce)
        if cap == "budget_time" and run.jobs.keep_only_repeats() and run.header.window:
            run.restore_jobs()
            drive(run, breeding.overdue_steps(run, note), overtime=run.settings.timeout)
        return cap

    def conclude(self, announce: Announce) -> str:
        return f"{self._prune(announce)} {self._score_held_out(announce)}".strip()

    def _prune(self, announce: Announce) -> str:
        if not pruning.is_due(run := self._run):
            return ""
        announce("Pruning the patch of changes that the score does not need")
        run.restore_jobs()
        overtime = max(run.settings.timeout, _PRUNING * (run.settings.budget_time or 0))
        cap = drive(run, pruning.prune(run), overtime=overtime)
        return "The patch is not pruned, for lack of time." if cap else ""

    def _score_held_out(self, announce: Announce) -> str:
        if not held_out.is_due(run := self._run):
            return ""
        announce("Scoring the seed and the best on what was held out")
        run.restore_jobs()
        cap = drive(run, held_out.check(run), overtime=math.inf)
        return "There is no held-out score, since it would pass a cap." if cap else ""

    def describe(self, progress: Progress | None) -> tuple[float, str]:
        now, budget = progress or self._before, self._run.settings.limit
        best = ("-" if now.best is None else f"{now.best:.5g}") + " (unverified)" * self._is_unverified
        return now.evaluated / budget if budget else 0.0, (
            f"evaluated {now.evaluated}{out_of(budget, '/')}  valid {now.valid}  "
            f"niches {now.niches}  QD score {now.qd_score:.5g}  best {best}  "
        )
