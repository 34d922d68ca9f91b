"""The folders that an evaluation works in, which are restored before the next evaluation."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import stat
from collections.abc import Iterable

from ulmus.sandbox import scratch
from ulmus.sandbox.evaluator.changes import TOP, ComparedChanges, WatchedChanges
from ulmus.sandbox.limits import Limits

_DAY = 86_400 * 10**9


class Workspace:
    """One sandbox's folders. The task's copy lies at the original's path under `root`, so `../data` works.

    The file `layout` says what each name in the copy is: a folder (a list of the names in it), a link (its
    target), or a copy of the file of that name in `master` (null).
    """

    def __init__(self, top: str, task: str) -> None:
        self.top = top
        self.master = os.path.join(top, "master")  # which no evaluation can open
        self.layout = os.path.join(top, "layout.json")
        self.root = os.path.join(top, "root")
        self.task = self.mirrored(task)
        self.temporary = os.path.join(top, "tmp")
        self.shared_memory = os.path.join(top, "shm")
        self.writable = [self.task, self.temporary, self.shared_memory]
        self._entries: dict[str, list[str] | str | None] = {}
        self._changes: WatchedChanges | ComparedChanges | None = None
        self._size = 0  # bytes that were copied
        self._uses = os.path.join(top, "uses")  # from the process that restores to the driver

    def mirrored(self, path: str) -> str:
        return self.root + os.path.splitdrive(path)[1].rstrip(os.sep)

    def restore(self) -> None:
        scratch.empty(self.temporary)
        scratch.empty(self.shared_memory)
        if not self._changes:
            with open(self.layout, "rb") as file:
                self._entries = json.load(file)
            copied = (name for name, entry in self._entries.items() if entry is None)
            self._size = sum(os.path.getsize(os.path.join(self.master, name)) for name in copied)
        try:
            if self._changes:
                self._mend(self._changes.changed())
            else:
                self._changes = WatchedChanges(self.task)
                self._mend({TOP})
        except OSError:  # there is no inotify, or no more of it. Any other cause comes up again
            self.close()
            self._changes = ComparedChanges(self.task, os.path.join(self.top, "probe"))
            self._mend({TOP})

    def note_uses(self) -> None:
        """Save what the evaluation has just read and listed, for `take_uses` in any process."""
        if uses := self._changes and self._changes.take_uses():
            with open(self._uses, "wb") as file:
                file.write(os.fsencode("\0".join(uses)))

    def take_uses(self) -> list[str]:
        """Return what the last evaluation read and listed, in the form that `changes.py` gives."""
        if not os.path.exists(self._uses):
            return []
        with open(self._uses, "rb") as file:
            uses = os.fsdecode(file.read()).split("\0")
        os.unlink(self._uses)
        return uses

    def excess(self, limits: Limits, besides: Iterable[int]) -> str:
        """Say which limit on files has been passed, if any, counting further files of the sizes `besides`."""
        grown = self._changes.may_have_grown() if self._changes else {TOP}
        folders, sizes = [folder for folder in self.writable if folder != self.task], list(besides)
        if TOP in grown:  # the task's own files are not the evaluation's doing
            wider = limits._replace(files=limits.files + len(self._entries))
            return scratch.excess([*folders, self.task], wider, [-self._size, *sizes])
        for name in _outermost(grown):
            with contextlib.suppress(OSError):
                file = os.lstat(path := os.path.join(self.task, name))
                sizes.append(file.st_size)
                folders += [path] if stat.S_ISDIR(file.st_mode) else []
        if len(sizes) > limits.files:
            return f"it made more than {limits.files} files"
        return scratch.excess(folders, limits, sizes)

    def close(self) -> None:
        if self._changes:
            self._changes.close()
        self._changes = None

    def _mend(self, changed: set[str]) -> None:
        assert self._changes
        if not changed:
            return
        names = _outermost(changed)  # so no path leads through a link that the evaluation has made
        for name in names:
            path = os.path.join(self.task, name)
            if name == TOP:  # which has to stay, since the sandbox's rules are bound to it
                os.makedirs(path, exist_ok=True)
                os.chmod(path, 0o700)
                scratch.empty(path)
            elif os.path.lexists(path):
                scratch.remove(path)
            if name in self._entries:
                self._make(name)
        for folder in {os.path.dirname(name) for name in names}:
            self._date(folder, self.master)
        self._changes.mended()

    def _make(self, name: str) -> None:
        assert self._changes
        entry, path = self._entries[name], os.path.join(self.task, name)
        if isinstance(entry, str):
            os.symlink(entry, path)
            self._changes.add(name, stat.S_IFLNK)
        elif entry is None:
            shutil.copy(original := os.path.join(self.master, name), path)
            self._date(name, original)
            self._changes.add(name, stat.S_IFREG)
        else:
            os.makedirs(path, exist_ok=True)
            for inner in entry:
                self._make(os.path.join(name, inner))
            self._date(name, self.master)
            self._changes.add(name, stat.S_IFDIR)

    def _date(self, name: str, like: str) -> None:
        """Set a file's time to the past, so that a write in the same tick of the clock shows too."""
        past = max(0, os.stat(like).st_mtime_ns - _DAY)
        os.utime(os.path.join(self.task, name), ns=(past, past))


def _outermost(names: set[str]) -> list[str]:
    def is_inside_another(name: str) -> bool:
        while name != TOP:
            if (name := os.path.dirname(name)) in names:
                return True
        return False

    return [name for name in names if not is_inside_another(name)]
