"""Which runs measure their best again, and how a run that is resumed or replayed takes that up."""

from collections.abc import Sequence
from dataclasses import replace

from ulmus.core.confirmation import Confirmation
from ulmus.core.records import Evaluation, Individual
from ulmus.elites import reading
from ulmus.elites.confirmer import Confirmer
from ulmus.elites.header import Header
from ulmus.run.jobs import Jobs, Waits
from ulmus.run.log import Log

_CONTENDERS = 8  # of the elites of a run that has not measured them again


def confirmer_of(log: Log, jobs: Jobs, header: Header, occasion: str = "") -> Confirmer:
    def measure(name: str, individuals: Sequence[Individual]) -> Waits[list[Evaluation]]:
        return jobs.measure_again(occasion + name, individuals)

    minimize, noisy = header.identity.minimize, header.identity.noisy
    return Confirmer(log.confirmation(), measure, log.individual, minimize=minimize, noisy=noisy)


def confirm_afresh(log: Log, jobs: Jobs, header: Header, first: int) -> Waits[None]:
    """For a run whose best was believed on one score, or on scores that have since begun to vary."""
    confirmer = confirmer_of(log, jobs, header, f"after {len(log)}: ")
    yield from confirmer.begin(list(log.individuals(first)))
    left, former, dropped = _CONTENDERS, log.best(), ""
    for elite in reading.archive_after(len(log), header, log):
        again = yield from confirmer.consider(elite)
        if former and former.id == elite.id and not again.ok:
            dropped = f"individual {elite.id} is no longer the best: {again.feedback:.300}"
        if not (left := left - again.ok):
            break
    log.add_confirmation(len(log) - 1, replace(confirmer.state, dropped=dropped))


class Replayed:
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
