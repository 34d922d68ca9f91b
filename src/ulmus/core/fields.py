"""Reading the value of a setting as people write it."""

import os
from collections.abc import Mapping
from typing import Any


def listed(given: Any) -> Any:
    return [given] if isinstance(given, str | Mapping | os.PathLike) else given


def lowered(given: Any) -> str:
    return str(given).strip().lower()
