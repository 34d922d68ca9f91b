"""Reading the header of a run of either kind."""

from pathlib import Path

from pydantic import ValidationError

from ulmus.api.settings import M
from ulmus.core.errors import UlmusError, UsageError


def is_poet(header: str) -> bool:
    return header.startswith('{"algorithm":"poet"')


def parsed(kind: type[M], header: str, folder: Path) -> M:
    try:
        return kind.model_validate_json(header)
    except (ValidationError, UsageError):
        raise UlmusError(
            f"The run in {folder} has settings that this Ulmus cannot read. Upgrade it."
        ) from None
