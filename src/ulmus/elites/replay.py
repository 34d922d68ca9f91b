"""Replaying a run of MAP-Elites: its individuals are taken from its log, and scored again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ulmus.core.confirmation import Confirmation
from ulmus.core.errors import UsageError
from ulmus.core.records import Individual, Status
from ulmus.elites.header import PIPELINE, Header
from ulmus.elites.settings import CHANGEABLE
from ulmus.run.database import NotStarted
from ulmus.run.jobs import Jobs, Waits
from ulmus.run.log import Log
from ulmus.run.replay import Original

_TOGETHER = 256  # children that are handed to the workers at once
_OF_THE_TASK = {"name", "description", "identity", "keyless_scorer", "origin"}


def header_of_replay(
    original: Original[Header, Log], today: Header, given: Mapping[str, Any], log: Log
) -> Header:
    """The original's header, with today's task. `today` is the header that a new run would have."""
    theirs, folder, count = original.header, original.log.folder, len(original.log)
    if theirs.domain == PIPELINE:
        raise UsageError(f"{folder} is a run of `optimize`, which has no replay.")
    if theirs.domain != today.domain:
        raise UsageError(f"{folder} is a run of {theirs.name}. Give that task to replay it.")
    if not count:
        raise NotStarted(folder)
    if theirs.identity.seeds != today.identity.seeds:
        raise UsageError(f"The task's seeds are not those of the run in {folder}, so it cannot be replayed.")
    if not len(log):
        log.forget_seed_scores()  # the scorer may have been mended since they were made
    else:
        original.refuse_other_run(log, CHANGEABLE, lambda of: (one.genome for one in of.individuals(len(of))))
        if (ours := Header.read(log)).identity != today.identity or ours.options != theirs.options:
            raise UsageError(f"{log.folder} holds a run of another version of the task. Give another --out.")
    theirs.refuse_other_parts(today.own, folder, free=[name for name in theirs.own if name != "archive"])
    original.refuse(
        [name for name, then in theirs.options.items() if name in given and today.options.get(name) != then]
    )
    header = original.header_of_replay(given, CHANGEABLE, original.log.progress(count - 1).evaluated)
    log.copy_fitted(original.log)
    task = {name: value for name, value in today if name in _OF_THE_TASK}
    return header.model_copy(update={**task, "held_out": None, "pruned": None, "set_aside": None})


def keeps_its_scores(original: Original[Header, Log], today: Header, *, is_folder: bool) -> bool:
    """Whether a replay takes the scores from the log too, since the same scorer would not repeat them."""
    log, theirs = original.log, original.header
    confirmed = log.confirmation()
    may_vary = (
        is_folder or theirs.identity.noisy or log.has_judged() or bool(confirmed and confirmed.has_varied)
    )
    return may_vary and theirs.has_scorer_of(today)


class LoggedChildren:
    """Gives the ledger the original's children. One that was never scored stays as it is."""

    def __init__(self, original: Log, jobs: Jobs) -> None:
        self._original, self._jobs = original, jobs
        self._ready: dict[int, Individual] = {}

    def result(self, id: int) -> Waits[Individual]:
        if id not in self._ready:
            logged = list(self._original.individuals(id + _TOGETHER, start=id))
            scored = [one for one in logged if one.genome and one.status != Status.DUPLICATE]
            evaluations = yield from self._jobs.score_again(scored)
            self._ready = {one.id: one for one in logged} | {
                one.id: replace(one, **vars(evaluation), measurements=(), confirmed=False)
                for one, evaluation in zip(scored, evaluations, strict=True)
            }
        return self._ready[id]


class LoggedMeasurements:
    """Takes the repeated measurements, and what was concluded from them, from the run that is replayed."""

    def __init__(self, original: Log) -> None:
        self._original, self._has_diverged = original, False
        self.state: Confirmation | None = None

    def begin(self, seeds: Sequence[Individual]) -> Waits[list[Individual]]:
        yield from ()
        return [self._as_measured(seed) for seed in seeds]

    def consider(self, child: Individual) -> Waits[Individual]:
        yield from ()
        return self._as_measured(child)

    def _as_measured(self, ours: Individual) -> Individual:
        theirs = self._original.find(ours.id)
        first = theirs and (theirs.measurements[0] if theirs.measurements else theirs.fitness)
        self._has_diverged |= not theirs or (theirs.genome, first) != (ours.genome, ours.fitness)
        self.state = None if self._has_diverged else self._original.confirmation(ours.id)
        if theirs and theirs.measurements and not self._has_diverged:
            return replace(theirs, node=ours.node)
        return ours
