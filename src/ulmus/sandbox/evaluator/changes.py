"""Finds what an evaluation changed, read and listed in its copy of the task's folder, by relative name."""

from __future__ import annotations

import mmap
import os
import stat

from ulmus.sandbox.evaluator import inotify

TOP = ""  # the name of the copy itself
READ, LISTED, ANYTHING = "r", "l", "*"  # a use is one of these, followed by a name

_OF_A_FOLDER = inotify.RENAMING | inotify.ACCESS | inotify.ATTRIB | inotify.DELETE_SELF | inotify.MOVE_SELF
_OF_A_FILE = inotify.USING & ~inotify.ACCESS | inotify.ATTRIB  # the kernel merges only like events in a row
_CHANGING = inotify.RENAMING | inotify.MODIFY | inotify.ATTRIB | inotify.CLOSE_WRITE
_CHANGING |= inotify.DELETE_SELF | inotify.MOVE_SELF


class WatchedChanges:
    """Finds changes with inotify, at a cost that follows what was done and not the folder's size.

    Each copied file has a watch of its own, which sees it under any other name that it is given too.
    """

    def __init__(self, task: str) -> None:
        self._task, self._inotify, self._reads = task, inotify.Inotify(), inotify.Reads()
        self._kinds: dict[str, int] = {}
        self._changed: set[str] = set()
        self._uses: set[str] = set()

    def add(self, name: str, kind: int) -> None:
        """Start watching a file or folder that is now in place. A link can only change through its folder."""
        if kind != stat.S_IFLNK:
            self._kinds[name] = kind
            events = _OF_A_FOLDER if kind == stat.S_IFDIR else _OF_A_FILE
            self._inotify.watch(os.path.join(self._task, name), events, name)

    def changed(self) -> set[str]:
        """Return the names that have changed. A folder's name stands for all that it holds."""
        for label, inner, happened in self._inotify.events():
            name = os.path.join(label, inner) if inner else label
            if happened & inotify.OVERFLOW:
                self._uses.add(ANYTHING)
            if happened & (_CHANGING | inotify.OVERFLOW):
                self._changed.add(name)
            if self._kinds.get(name) == stat.S_IFREG and self._reads.shown_by(name, happened):
                self._uses.add(READ + name)
            elif self._kinds.get(name) == stat.S_IFDIR and happened & inotify.ACCESS:
                self._uses.add(LISTED + name)
        return self._changed

    def may_have_grown(self) -> set[str]:
        return self.changed()

    def take_uses(self) -> set[str]:
        self.changed()
        uses, self._uses = self._uses, set()
        return uses

    def mended(self) -> None:
        """Discard the events since the last look, which came from restoring the copy."""
        for _ in self._inotify.events():
            pass
        self._changed = set()

    def close(self) -> None:
        self._inotify.close()


class ComparedChanges:
    """Finds changes by comparing every file after each evaluation. It cannot tell what was read."""

    def __init__(self, task: str, probe: str) -> None:
        self._task, self._by_content = task, not _dates_every_write(probe)
        self._marks: dict[str, tuple[object, ...] | None] = {}
        self._folders: dict[str, int] = {}  # their modes

    def add(self, name: str, kind: int) -> None:
        self._marks[name] = self._mark(name)
        if kind == stat.S_IFDIR:
            self._folders[name] = os.lstat(os.path.join(self._task, name)).st_mode

    def changed(self) -> set[str]:
        changed = set()
        for name, mark in self._marks.items():
            if self._mark(name) != mark:
                changed |= self._new_in(name) if name in self._folders else {name}
        return changed

    def may_have_grown(self) -> set[str]:
        return {TOP}

    def take_uses(self) -> set[str]:
        return {ANYTHING}

    def mended(self) -> None:
        for name in self._folders:
            self._marks[name] = self._mark(name)

    def close(self) -> None:
        pass

    def _new_in(self, folder: str) -> set[str]:
        path = os.path.join(self._task, folder)
        try:
            if os.lstat(path).st_mode == self._folders[folder]:
                return {os.path.join(folder, name) for name in os.listdir(path)} - self._marks.keys()
        except OSError:
            pass
        return {folder}

    def _mark(self, name: str) -> tuple[object, ...] | None:
        path = os.path.join(self._task, name)
        try:
            file, content = os.lstat(path), None
            if self._by_content and stat.S_ISREG(file.st_mode):
                import hashlib  # it is large, and each fork would pay for it

                with open(path, "rb") as opened:
                    checksum = hashlib.sha256()
                    while block := opened.read(2**20):
                        checksum.update(block)
                content = checksum.digest()
            elif stat.S_ISLNK(file.st_mode):
                content = os.fsencode(os.readlink(path))
        except OSError:
            return None
        return file.st_ino, file.st_mode, file.st_mtime_ns, file.st_ctime_ns, content


def _dates_every_write(path: str) -> bool:
    """Whether a write through a mapping updates a file's time here. On tmpfs it may not."""
    with open(path, "w+b", buffering=0) as file:
        file.write(b".")
        os.utime(path, ns=(0, 0))
        with mmap.mmap(file.fileno(), 1) as mapping:
            mapping[0] = mapping[0] + 1
    return os.stat(path).st_mtime_ns > 0
