"""Which runs measure their best again, and how a run that is resumed or replayed takes that up."""

from collections.abc import Sequence
from dataclasses import replace

from ulmus.core.records import Evaluation, Individual
from ulmus.elites import reading
from ulmus.elites.confirmer import Confirmer
from ulmus.elites.evolution import Evolution
from ulmus.elites.replay import LoggedMeasurements
from ulmus.run.jobs import Waits

_CONTENDERS = 8  # of the elites of a run that has not measured them again


def confirmer_for(run: Evolution) -> Confirmer | LoggedMeasurements | None:
    """What decides the run's best. With None, it is the individual with the best score."""
    if run.original:
        return LoggedMeasurements(run.original.log)
    return _confirmer(run) if run.may_vary else None


def _confirmer(run: Evolution, occasion: str = "") -> Confirmer:
    log, jobs, header = run.log, run.jobs, run.header

    def measure(name: str, individuals: Sequence[Individual]) -> Waits[list[Evaluation]]:
        return jobs.measure_again(occasion + name, individuals)

    minimize, noisy = header.identity.minimize, header.identity.noisy
    return Confirmer(log.confirmation(), measure, log.individual, minimize=minimize, noisy=noisy)


def confirm_afresh(run: Evolution) -> Waits[None]:
    """Find the best anew, in a run that believed one score or whose scores have begun to vary."""
    log, header = run.log, run.header
    confirmer = _confirmer(run, f"after {len(log)}: ")
    yield from confirmer.begin(list(log.individuals(run.first)))
    left, former, dropped = _CONTENDERS, log.best(), ""
    archive = reading.archive_after(len(log), header, log)
    for elite in {one.id: one for one in (archive.best, *archive) if one}.values():  # the best may have left
        again = yield from confirmer.consider(elite)
        if former and former.id == elite.id and not again.ok:
            dropped = f"individual {elite.id} is no longer the best: {again.feedback:.300}"
        if not (left := left - again.ok):
            break
    log.add_confirmation(len(log) - 1, replace(confirmer.state, dropped=dropped))
