"""Sets of paths."""

import os
from collections.abc import Iterable
from pathlib import Path


def outermost(paths: Iterable[str | Path]) -> list[Path]:
    """The paths that exist and lie in no other, in order."""
    found = {Path(path) for path in paths if os.path.exists(path)}
    return sorted(path for path in found if found.isdisjoint(path.parents))
