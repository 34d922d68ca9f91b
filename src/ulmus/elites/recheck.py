"""Scoring a resumed run's best again, which shows a change that no file does: a library, or a variable."""

import math
from collections.abc import Sequence
from pathlib import Path

from ulmus.core.confirmation import agree
from ulmus.core.errors import UsageError
from ulmus.core.records import Evaluation, Individual, Status
from ulmus.run.jobs import Jobs, Waits
from ulmus.run.log import Log
from ulmus.tasks.inputs import Inputs

_SAME = 1e-6  # relative. Another processor may round single precision differently
_NAMED = 5


def changed_task(folder: Path, changes: Sequence[str]) -> UsageError:
    named = "; ".join(changes[:_NAMED]) + f"; and {len(changes) - _NAMED:,} more" * (len(changes) > _NAMED)
    return UsageError(
        f"The scorer is not the one that the run in {folder} began with: {named}. "
        "Undo that, or start a new run with another --out, and --from this one to keep its elites."
    )


def is_as_logged(again: Evaluation, logged: Individual) -> bool:
    """A timeout may come from a busy machine, so it shows no change."""
    if again.fitness is None or logged.fitness is None:
        return again.status == Status.TIMEOUT
    return math.isclose(again.fitness, logged.fitness, rel_tol=_SAME)


def recheck(log: Log, jobs: Jobs, inputs: Inputs, best: Individual) -> Waits[Evaluation | None]:
    """Raises if the scorer has changed. Gives the new evaluation, or None if scores have begun to vary."""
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
