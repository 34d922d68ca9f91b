"""Scoring a resumed run's best again, which shows a change that no file does: a library, or a variable."""

import math

from ulmus.core.confirmation import agree
from ulmus.core.records import Evaluation, Individual, Status
from ulmus.elites.confirming import confirm_afresh
from ulmus.elites.evolution import Evolution
from ulmus.elites.header import Identity
from ulmus.run.jobs import Jobs, Waits
from ulmus.run.log import Log
from ulmus.tasks.inputs import Inputs, changed_task

_SAME = 1e-6  # relative. Another processor may round single precision differently


def check_best(run: Evolution) -> Waits[None]:
    """Check that today's scorer agrees with the log and that the best is real, once after a resume."""
    if not run.owes_check:
        return
    log, inputs = run.log, run.inputs
    # A folder's best from format 1 may have cheated, so its seed shows whether the evaluator is the same.
    is_old = bool(run.header.unverified or not run.header.identity.scorer)
    rescored = log.individual(0) if is_old else log.best()
    assert rescored is not None
    again = inputs and (yield from _recheck(log, run.jobs, inputs, rescored))
    if inputs:
        inputs.accept()
    if not again or not log.confirmation():
        yield from confirm_afresh(run)
    if is_old:
        unverified = (yield from run.jobs.recheck(log.best() or rescored)).unverified
        run.session.save(identity=Identity.of(run.task), unverified=unverified)
    run.owes_check = False


def is_as_logged(again: Evaluation, logged: Individual) -> bool:
    """Whether a new evaluation agrees with the log. A timeout does, since the machine may be busy."""
    if again.fitness is None or logged.fitness is None:
        return again.status == Status.TIMEOUT
    return math.isclose(again.fitness, logged.fitness, rel_tol=_SAME)


def _recheck(log: Log, jobs: Jobs, inputs: Inputs, best: Individual) -> Waits[Evaluation | None]:
    """Score the best again, and raise if the scorer has changed. None if scores have begun to vary."""
    confirmed = log.confirmation()
    first = yield from jobs.recheck(best)
    if is_as_logged(first, best) or (first.ok and confirmed and confirmed.varies):
        return first
    second = yield from jobs.recheck(best)
    if not _are_alike(first, second):
        return None
    now = f"fails ({first.feedback:.200})" if first.fitness is None else f"scores {first.fitness:.8g}"
    entries = [f"{name} has come or gone" for name in inputs.new_entries()]
    raise changed_task(
        log.folder, [f"individual {best.id} scored {best.fitness:.8g}, and now {now}", *entries]
    )


def _are_alike(first: Evaluation, second: Evaluation) -> bool:
    if first.fitness is None or second.fitness is None:
        return first.status == second.status
    return agree([first.fitness, second.fitness])
