"""Compiled functions that are kept on disk, until any of the engine's source changes."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from numba import njit

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
VERSION = hashlib.sha256(_SOURCES).hexdigest()[:12]


def cached(function: Callable[..., None]) -> Callable[..., None]:
    """Numba looks only at the function's own file, though it compiles in what that calls from others.

    It names its cache after the function, so the version goes into that name.
    """
    function.__qualname__ += f"_{VERSION}"
    return njit(cache=True, nogil=True, error_model="numpy")(function)
