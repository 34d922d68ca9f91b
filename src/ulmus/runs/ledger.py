"""Committing individuals in order: to the archive, to the log, and to whoever is watching."""

from collections.abc import Callable, Sequence
from typing import Protocol

from ulmus.core.records import Individual, Progress
from ulmus.runs.jobs import Jobs, Waits
from ulmus.runs.log import Log


class Archive(Protocol):
    qd_score: float
    best: Individual | None

    def add(self, individual: Individual) -> bool: ...

    def __len__(self) -> int: ...


def _totals(archive: Archive, evaluated: int, valid: int) -> Progress:
    best = archive.best.fitness if archive.best else None
    return Progress(evaluated, valid, len(archive), archive.qd_score, best)


def begin(log: Log, header: str, seeds: Sequence[Individual], archive: Archive) -> None:
    """Log the seeds, as they enter an empty archive, with the header that they were scored under."""
    log.add_header(header, [(seed, archive.add(seed), _totals(archive, 0, 0)) for seed in seeds])


class Ledger:
    """The one writer of the archive, which it first brings to where it stood before individual `start`."""

    def __init__(
        self,
        log: Log,
        jobs: Jobs,
        archive: Archive,
        start: int,
        watch: Callable[[Individual, Progress], None],
    ) -> None:
        self._log, self._jobs, self._archive, self._watch = log, jobs, archive, watch
        self._next, self._logged = start, len(log)
        self._progress = log.progress(self._logged - 1)
        for entrant in log.individuals(start, entrants=True):
            archive.add(entrant)

    def commit_until(self, stop: int) -> Waits[None]:
        for id in range(self._next, stop):
            self._next = id + 1
            if id < self._logged:
                self._archive.add(self._log.individual(id))
                continue
            child = yield from self._jobs.result(id)
            entered = self._archive.add(child)
            self._progress = _totals(
                self._archive, self._progress.evaluated + 1, self._progress.valid + child.ok
            )
            self._log.add_individual(child, entered, self._progress)
            self._watch(child, self._progress)
