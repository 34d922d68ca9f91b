"""Reading a user's text and JSON files."""

import json
from pathlib import Path
from typing import Any

from ulmus.core.errors import UsageError

_MAX_SIZE = 50_000_000  # characters


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_SIZE + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not text in UTF-8. Save it with that encoding, or move it.") from None
    if len(text) > _MAX_SIZE:
        raise UsageError(f"{path} has more than {_MAX_SIZE:,} characters. Keep a part of it.")
    return text


def read_list(path: Path, of: str) -> list[Any]:
    """Read a JSON file that holds a list, or a single item."""
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}. It should be a list of {of}.") from None
    if not content:
        raise UsageError(f"{path} holds no {of}.")
    return content if isinstance(content, list) else [content]
