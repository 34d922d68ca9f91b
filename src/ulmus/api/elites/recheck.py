"""Scoring a resumed run's best again, which shows a change that no file does: a library, or a variable."""

import math
from collections.abc import Sequence
from pathlib import Path

from ulmus.api.elites.inputs import Inputs
from ulmus.core.confirmation import agree
from ulmus.core.errors import UsageError
from ulmus.core.records import Evaluation, Status
from ulmus.runs.jobs import Jobs, Waits
from ulmus.runs.log import Log

_SAME = 1e-6  # relative. Another processor may round single precision differently
_NAMED = 5


def changed_task(folder: Path, changes: Sequence[str]) -> UsageError:
    named = "; ".join(changes[:_NAMED]) + f"; and {len(changes) - _NAMED:,} more" * (len(changes) > _NAMED)
    return UsageError(
        f"The scorer is not the one that the run in {folder} began with: {named}. "
        "Undo that, or start a new run with another --out, and --from this one to keep its elites."
    )


def recheck(log: Log, jobs: Jobs, inputs: Inputs) -> Waits[Evaluation | None]:
    """Raises if the scorer has changed. Gives the new evaluation, or None if scores have begun to vary."""
    best, confirmed = log.best(), log.confirmation()
    assert best is not None and best.fitness is not None
    first = yield from jobs.recheck(best)
    if first.status == Status.TIMEOUT or (
        first.ok and confirmed and confirmed.varies
    ):  # a machine may be busy
        return first
    if first.fitness is not None and math.isclose(first.fitness, best.fitness, rel_tol=_SAME):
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
