"""Linux's inotify, which tells what any process has done to the files and folders that are watched."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Iterator

ACCESS, MODIFY, ATTRIB, CLOSE_WRITE, CLOSE_NOWRITE = (1 << bit for bit in range(5))
MOVED_FROM, MOVED_TO, CREATE, DELETE, DELETE_SELF, MOVE_SELF = (1 << bit for bit in range(6, 12))
OVERFLOW, IGNORED, IS_FOLDER = 1 << 14, 1 << 15, 1 << 30
RENAMING = MOVED_FROM | MOVED_TO | CREATE | DELETE  # a name in a folder has come or gone
USING = ACCESS | MODIFY | CLOSE_WRITE | CLOSE_NOWRITE

_EVENT = struct.Struct("iIII")  # the watch, what happened, a cookie, and the length of the name that follows


class Inotify:
    """One inotify instance. Raises `OSError` off Linux, and past the limit of instances or of watches."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError(errno.ENOSYS, "inotify needs Linux")
        self._libc = ctypes.CDLL(None, use_errno=True)
        self.descriptor = _checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._paths: dict[int, tuple[str, ...]] = {}

    def watch(self, path: str, events: int, label: str) -> None:
        """Watch a path, whose events will carry `label`. A file with several names may have several."""
        watch = _checked(self._libc.inotify_add_watch(self.descriptor, os.fsencode(path), events))
        if label not in (labels := self._paths.get(watch, ())):
            self._paths[watch] = (*labels, label)

    def events(self) -> Iterator[tuple[str, str, int]]:
        """Yield the events so far, each as a label, the name within that folder if any, and what happened."""
        while True:
            try:
                data = os.read(self.descriptor, 2**16)
            except BlockingIOError:
                return
            end = 0
            while end < len(data):
                watch, happened, _, size = _EVENT.unpack_from(data, end)
                end += _EVENT.size + size
                name = os.fsdecode(data[end - size : end].rstrip(b"\0"))
                if happened & IGNORED:
                    self._paths.pop(watch, None)
                for label in ("",) if happened & OVERFLOW else self._paths.get(watch, ()):
                    yield label, name, happened

    def close(self) -> None:
        os.close(self.descriptor)


class Reads:
    """Tells from a file's events whether it has been read, and not only written."""

    def __init__(self) -> None:
        self._modified: set[str] = set()

    def shown_by(self, path: str, happened: int) -> bool:
        """Whether an event shows a read. A mapped read has none, so any open without a write counts."""
        if happened & (MODIFY | CREATE):
            self._modified.add(path)
        if happened & CLOSE_WRITE:
            was_written = path in self._modified
            self._modified.discard(path)
            return not was_written
        return bool(happened & (ACCESS | CLOSE_NOWRITE))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
