"""The folders that an evaluation works in, put back as they were before the next."""

from __future__ import annotations

import os
import shutil
import stat

from ulmus.sandbox import scratch

_DAY = 86_400 * 10**9


class Bench:
    """Under `top`, the task's copy lies at the original's own path, so that `../data` can be granted."""

    def __init__(self, top: str, task: str) -> None:
        self.top = top
        self.master = os.path.join(top, "master")  # which no evaluation can open
        self.root = os.path.join(top, "root")
        self.task = self.mirrored(task)
        self.temporary = os.path.join(top, "tmp")
        self.shared_memory = os.path.join(top, "shm")
        self.writable = [self.task, self.temporary, self.shared_memory]
        self._marks: dict[str, tuple[int, int, int] | None] = {}

    def mirrored(self, path: str) -> str:
        return self.root + os.path.splitdrive(path)[1].rstrip(os.sep)

    def restore(self) -> None:
        scratch.empty(self.temporary)
        scratch.empty(self.shared_memory)
        if not self._marks or any(_mark(path) != mark for path, mark in self._marks.items()):
            self._mend(self.master, self.task)

    def _mend(self, source: str, target: str) -> None:
        os.chmod(target, 0o700)
        folders = {entry.name for entry in os.scandir(source) if entry.is_dir(follow_symlinks=False)}
        for entry in list(os.scandir(target)):
            stays = entry.name in folders and entry.is_dir(follow_symlinks=False)
            if not stays and self._marks.get(entry.path) != _mark(entry.path):
                scratch.remove(entry.path)
        for entry in os.scandir(source):
            path = os.path.join(target, entry.name)
            if entry.name in folders:
                os.makedirs(path, exist_ok=True)
                self._mend(entry.path, path)
            elif not os.path.lexists(path):
                shutil.copy(entry.path, path, follow_symlinks=False)
                self._stamp(entry.path, path)
        self._stamp(source, target)

    def _stamp(self, source: str, path: str) -> None:
        """Date it in the past. An evaluation cannot set dates, so any write to it then shows."""
        if not os.path.islink(path):
            past = max(0, os.stat(source).st_mtime_ns - _DAY)
            os.utime(path, ns=(past, past))
        self._marks[path] = _mark(path)


def _mark(path: str) -> tuple[int, int, int] | None:
    try:
        file = os.lstat(path)
    except OSError:
        return None
    return file.st_ino, file.st_mode, file.st_ctime_ns if stat.S_ISLNK(file.st_mode) else file.st_mtime_ns
