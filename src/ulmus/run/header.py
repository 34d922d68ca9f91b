"""Reading the header of a run of either kind."""

from pathlib import Path

from pydantic import ValidationError

from ulmus.core.errors import UlmusError, UsageError
from ulmus.run.database import NotStarted
from ulmus.run.log import Log
from ulmus.run.settings import M


def is_poet(header: str) -> bool:
    return header.startswith('{"algorithm":"poet"')


def read_header(kind: type[M], log: Log) -> M:
    """The header in force, as the algorithm that `kind` belongs to wrote it."""
    if (body := log.header()) is None:
        raise NotStarted(log.folder)
    if is_poet(body) != ("algorithm" in kind.model_fields):
        found = "`ulmus poet`" if is_poet(body) else "`ulmus run`, and not of POET"
        raise UsageError(f"{log.folder} holds a run of {found}. Give another folder.")
    return parsed(kind, body, log.folder)


def parsed(kind: type[M], header: str, folder: Path) -> M:
    try:
        return kind.model_validate_json(header)
    except (ValidationError, UsageError):
        raise UlmusError(
            f"The run in {folder} has settings that this Ulmus cannot read. Upgrade it."
        ) from None
