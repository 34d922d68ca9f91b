"""Where a live run's folder is now. A person may rename it, and a scorer may change the working folder."""

import contextlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from ulmus.core.errors import UlmusError


class Location:
    """A path that follows its folder until it is closed. It stays as it was given while that works."""

    def __init__(self, folder: Path) -> None:
        self._path, self._first, self._identity = os.fspath(folder), os.path.realpath(folder), folder.stat()
        # Windows cannot open a folder, and does not rename one that holds an open file.
        self._descriptor = os.open(folder, os.O_RDONLY) if os.name == "posix" else None

    def __fspath__(self) -> str:
        if self._descriptor is not None and not self._is_at(self._path):
            if not self._is_at(found := _path_of(self._descriptor)):
                raise UlmusError(
                    f"{self._path} was deleted or moved to another disk while the run was live. "
                    "If it was moved, give its new place as --out to carry on."
                )
            self._path = found
        return self._path

    def __truediv__(self, name: str) -> os.PathLike[str]:
        return _Inside(self, name)

    @property
    def has_moved(self) -> bool:
        return not self._is_at(self._first)

    def close(self) -> None:
        with contextlib.suppress(UlmusError):
            os.fspath(self)
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _is_at(self, path: str) -> bool:
        try:
            return os.path.samestat(os.stat(path), self._identity)
        except OSError:
            return False


@dataclass(frozen=True)
class _Inside:
    folder: Location
    name: str

    def __fspath__(self) -> str:
        return os.path.join(self.folder, self.name)


def _path_of(descriptor: int) -> str:
    """The present path of an open folder, or an empty text if the system cannot say."""
    with contextlib.suppress(OSError):
        if sys.platform == "darwin":
            import fcntl

            return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
        return os.readlink(f"/proc/self/fd/{descriptor}")
    return ""
