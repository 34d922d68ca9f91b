"""Telling the user's own files from those of the system, installed libraries, caches and Ulmus."""

import functools
import os
import re
import sys
import sysconfig
from pathlib import Path

_SYSTEM = re.compile(
    r"/(proc|sys|dev|etc|var/cache|(usr/(local/)?)?(s?bin|lib|lib32|lib64|libexec|share|include))(/|$)"
)
_NOT_DATA = re.compile(  # .env stands for the environment, and a key in it may have to be replaced
    r"[/\\]((site-packages|dist-packages|__pycache__|torchinductor_\w+)([/\\]|$)|(\.env|run\.sqlite[\w-]*)$)"
)
_CACHES = ("XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME", "NUMBA_CACHE_DIR", "TRITON_CACHE_DIR", "MPLCONFIGDIR")
_IN_THE_HOME = (  # caches, and keys that tools renew
    *(".cache", ".config", ".triton", ".nv", ".matplotlib", ".keras", ".ipython", "Library/Caches"),
    *(".aws", ".azure", ".docker", ".kube", ".netrc", ".ssh"),
)


def is_users_file(path: str) -> bool:
    """Whether an absolute path, of a file or a folder, belongs to the user."""
    return not (_SYSTEM.match(path) or _NOT_DATA.search(path) or (path + os.sep).startswith(_others()))


@functools.cache
def _others() -> tuple[str, ...]:
    places = [
        *map(sysconfig.get_path, ("stdlib", "platstdlib", "scripts")),
        os.path.join(sys.base_prefix, "lib"),
        *map(os.environ.get, _CACHES),
        *(os.path.expanduser(f"~/{name}") for name in _IN_THE_HOME),
        str(Path(__file__).parents[1]),
    ]
    return tuple(os.path.abspath(place) + os.sep for place in places if place)
