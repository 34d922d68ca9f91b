"""The folders that an evaluation works in, put back as they were before the next."""

from __future__ import annotations

import mmap
import os
import shutil
import stat

from ulmus.sandbox import scratch

_DAY = 86_400 * 10**9
_READ = 2**26  # bytes; no file that was copied is larger, and one that has grown has a new date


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
        self._marks: dict[str, tuple[object, ...] | None] = {}
        self._by_content = False

    def mirrored(self, path: str) -> str:
        return self.root + os.path.splitdrive(path)[1].rstrip(os.sep)

    def restore(self) -> None:
        scratch.empty(self.temporary)
        scratch.empty(self.shared_memory)
        if not self._marks:
            self._by_content = not _dates_every_write(os.path.join(self.top, "probe"))
        if not self._marks or any(self._mark(path) != mark for path, mark in self._marks.items()):
            self._mend(self.master, self.task)

    def _mend(self, source: str, target: str) -> None:
        os.chmod(target, 0o700)
        folders = {entry.name for entry in os.scandir(source) if entry.is_dir(follow_symlinks=False)}
        for entry in list(os.scandir(target)):
            stays = entry.name in folders and entry.is_dir(follow_symlinks=False)
            if not stays and self._marks.get(entry.path) != self._mark(entry.path):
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
        self._marks[path] = self._mark(path)

    def _mark(self, path: str) -> tuple[object, ...] | None:
        try:
            file, checksum = os.lstat(path), b""
            if self._by_content and stat.S_ISREG(file.st_mode):
                import hashlib  # it is large, and each fork would pay for it

                with open(path, "rb") as content:
                    checksum = hashlib.sha256(content.read(_READ)).digest()
        except OSError:
            return None
        changed = file.st_ctime_ns if stat.S_ISLNK(file.st_mode) else file.st_mtime_ns
        return file.st_ino, file.st_mode, changed, checksum


def _dates_every_write(path: str) -> bool:
    """On tmpfs, a write through a mapping that has been read leaves the file's date as it was."""
    with open(path, "w+b", buffering=0) as file:
        file.write(b".")
        os.utime(path, ns=(0, 0))
        with mmap.mmap(file.fileno(), 1) as mapping:
            mapping[0] = mapping[0] + 1
    return os.stat(path).st_mtime_ns > 0
