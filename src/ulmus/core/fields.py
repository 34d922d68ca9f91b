"""Reading the value of a setting as people write it."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ulmus.core.errors import UsageError

if TYPE_CHECKING:
    from pydantic import ValidationError


def listed(given: Any) -> Any:
    return [given] if isinstance(given, str | Mapping | os.PathLike) else given


def lowered(given: Any) -> str:
    return str(given).strip().lower()


def wrong_setting(error: "ValidationError") -> UsageError:
    first = error.errors()[0]
    name = ".".join(map(str, first["loc"]))
    reason = first["msg"].removeprefix("Value error, ")
    if not name:  # they do not go together
        return UsageError(f"{reason}.")
    if "api_" in name or not isinstance(first["input"], str | int | float):  # it may hold a key
        return UsageError(f"The setting {name} is wrong. {reason}.")
    return UsageError(f"The setting {name} cannot be {first['input']!r:.80}. {reason}.")
