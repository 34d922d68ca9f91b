"""Reading YAML files of settings."""

from pathlib import Path
from typing import Any

import yaml

from ulmus.core.errors import UsageError
from ulmus.run.settings import tidy

_MAX_SIZE = 1_000_000  # bytes


def read_yaml(path: Path) -> tuple[dict[Any, Any], list[str]]:
    """Give a file's mapping, and its keys with any repeats. No error quotes a line, which may be secret."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_SIZE + 1)
        if len(content) > _MAX_SIZE:
            raise UsageError(f"{path} is over 1 MB, which is too large for a file of settings.")
        document = yaml.compose(content, yaml.SafeLoader)
        values = yaml.safe_load(content)
    except OSError as error:
        raise UsageError(f"Cannot read the settings in {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(
            f"{path} is not valid YAML{where}: {error.problem or error.context!s:.200}. "
            "A text that has a colon in it, or starts with a brace, needs quotes around it."
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        detail = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise UsageError(f"{path} is not valid YAML in UTF-8: {detail:.300}") from None
    if document is None or values is None:
        return {}, []
    if not isinstance(values, dict):
        raise UsageError(f"{path} should hold one `name: value` a line, such as `budget: 500`.")
    return values, [key.value for key, _ in document.value]


def read_config(path: Path) -> dict[str, Any]:
    """Read a file of Ulmus's settings. Letter case, and dashes for underscores, do not matter in names."""
    values, written = read_yaml(path)
    names = list(map(tidy, written))
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"{path} sets {twice} twice. Keep one of them.")
    return {tidy(name): value for name, value in values.items() if value is not None}
