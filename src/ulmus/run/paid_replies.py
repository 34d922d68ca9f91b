"""What a run's log says of the replies that were asked for its children, as opposed to its scorer."""

from typing import get_args

from ulmus.core.model import Role
from ulmus.run.jobs import REWORDING
from ulmus.run.log import Log

_ROLES = get_args(Role)


def has_asked_for_children(log: Log) -> bool:
    return any(tally.calls for (purpose, _), tally in log.tallies().items() if purpose not in _ROLES)


def answered_jobs(log: Log, start: int) -> tuple[int, ...]:
    """The ids, from `start` on, of the children that have a reply in the log."""
    return tuple(job for job, purpose in log.answered_from(start) if purpose not in (*_ROLES, REWORDING))
