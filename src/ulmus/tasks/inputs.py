"""Records the files that a run's scorer reads, and detects when one of them changes."""

import contextlib
import hashlib
import os
import re
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ulmus.core.errors import UsageError
from ulmus.core.file_use import FileUse, Input
from ulmus.core.seeding import digest
from ulmus.edits.python import code_of
from ulmus.run.log import Log
from ulmus.tasks.observing import regular_file

_LARGE = 2**20  # bytes. On resume, such a file is hashed only if its stamp has changed
_MOST_WRITTEN = 10_000  # files that are remembered as the scorer's own
_NAMED = 5  # changes in one message
_KEYS = re.compile(r"\.env(\..*)?|.*\.env|\.netrc")  # a key may be replaced in mid-run


def changed_task(folder: Path, changes: Sequence[str]) -> UsageError:
    named = "; ".join(changes[:_NAMED]) + f"; and {len(changes) - _NAMED:,} more" * (len(changes) > _NAMED)
    return UsageError(
        f"The scorer is not the one that the run in {folder} began with: {named}. "
        "Undo that, or start a new run with another --out, and --from this one to keep its elites."
    )


class Inputs:
    """The scorer's files, for any thread. They are named from `base`, the task's folder, which may move."""

    def __init__(self, log: Log, base: Path) -> None:
        self._log, self._base = log, base
        self._near = os.path.join(base, ""), os.path.join(os.getcwd(), "")
        logged = log.inputs()
        self._known = {os.path.normpath(base / one.name): one for one in logged}
        self._written = sum(one.use == "written" for one in self._known.values())
        self._suspects: dict[str, str] = {}  # by path, what has become of it
        self._running: set[object] = set()  # a token for each evaluation in progress
        self._rewritten: set[str] = set()  # files that had only been read, and changed during an evaluation
        self._unlogged: list[Input] | None = [] if len(log) else None  # until a resume is accepted
        self._turn = threading.Condition()

    def changed(self) -> list[str]:
        """Describe each file that is no longer as the scorer first found it."""
        with self._turn:
            read = [path for path, one in self._known.items() if one.use == "read" and not one.held_out]
            return list(filter(None, (self._change(path, closely=True) for path in read)))

    def changed_since_the_seeds(self) -> list[str]:
        """As `changed`. But until the seeds are in, a change only has them scored again."""
        if (changes := self.changed()) and not len(self._log):
            self._log.forget_seed_scores()
            self._known.clear()
            return []
        return changes

    def accept(self) -> None:
        """Log the files met so far, now that the resume is accepted. A refused one must leave no trace."""
        with self._turn:
            if self._unlogged:
                self._log.add_inputs(self._unlogged)
            self._unlogged = None

    def held_out_hashes(self) -> list[str]:
        """Hash the files that only the held-out scorer reads or lists, and that have changed since it did."""
        with self._turn:
            theirs = sorted(path for path, one in self._known.items() if one.use == "read" and one.held_out)
            changed = [path for path in theirs if self._change(path, closely=True)]
            return [digest(_hashes(path)) for path in (*changed, *self._differing_entries(held_out=True))]

    def rewritten(self) -> dict[str, str]:
        """Return the inputs that the scorer or a person has begun to write, each with a description."""
        with self._turn:
            return {path: f"{_shown(path)} has changed" for path in self._rewritten}

    def adopt(self, paths: Collection[str]) -> None:
        """Treat these files from now on as the scorer's own state, which is allowed to change."""
        with self._turn:
            self._rewritten.difference_update(paths)
            self._learn({path: Input(self._name(path), "written") for path in paths})

    def loaded(self, use: FileUse) -> list[str]:
        """Record the files that loading the task used, and describe any changes that this shows."""
        with self._turn:
            self._take(use, held_out=False, is_recheck=bool(len(self._log)))
            self.adopt(self.rewritten())  # they were as they should be just before
            return list(self._suspects.values())

    @contextlib.contextmanager
    def evaluation(self, used: Callable[[], FileUse], *, held_out: bool, is_recheck: bool) -> Iterator[None]:
        """Wrap one evaluation, so that the files it used are logged before its score is."""
        with self._turn:
            self._running.add(token := object())
        try:
            yield
        finally:
            with self._turn:
                self._running.remove(token)
                self._turn.notify_all()
                self._take(used(), held_out=held_out, is_recheck=is_recheck)

    def changed_meanwhile(self, patience: float) -> list[str]:
        """Describe the changes that were seen, after waiting for evaluations that may have made them."""
        with self._turn:
            others = set(self._running) if self._suspects else set()
            self._turn.wait_for(lambda: not self._suspects or others.isdisjoint(self._running), patience)
            return list(self._suspects.values())

    def new_entries(self) -> list[str]:
        """List the files that were added to, or removed from, the folders that the scorer lists."""
        with self._turn:
            return list(map(_shown, self._differing_entries(held_out=False)))

    def _differing_entries(self, *, held_out: bool) -> list[str]:
        differing = (
            os.path.join(folder, name)
            for folder, one in self._known.items()
            if one.use == "listed" and one.held_out == held_out
            for name in set(_entries(folder)) ^ set(one.entries)
        )
        return sorted(
            path for path in differing if not (one := self._known.get(path)) or one.use != "written"
        )

    def _take(self, use: FileUse, *, held_out: bool, is_recheck: bool) -> None:
        news: dict[str, Input] = {}
        for path in self._relevant(use.written):
            self._suspects.pop(path, None)
            if known := self._known.get(path):
                self._rewritten |= {path} if known.use == "read" else set()
            elif os.path.isfile(path) and self._has_room():
                news[path] = Input(self._name(path), "written")
        for path in self._relevant(use.listed):
            if not (known := self._known.get(path)) or (known.held_out and not held_out):
                news[path] = Input(self._name(path), "listed", entries=_entries(path), held_out=held_out)
        for path in self._relevant(use.read - use.written - self._rewritten):
            if known := self._known.get(path):
                if known.use == "read" and not held_out:
                    if change := self._change(path):
                        self._suspects[path] = change
                    elif known.held_out:
                        news[path] = replace(known, held_out=False)
            elif stamp := _stamp(opened := use.copies.get(path, path)):
                found = Input(self._name(path), "read", _hashes(opened), stamp, held_out=held_out)
                if not held_out and (change := self._novelty(path, found, is_recheck=is_recheck)):
                    self._suspects[path] = change
                else:
                    news[path] = found
        self._learn(news)

    def _learn(self, news: dict[str, Input]) -> None:
        if self._unlogged is not None:
            self._unlogged += news.values()
        elif news:
            self._log.add_inputs(news.values())
        self._known |= news

    def _change(self, path: str, *, closely: bool = False) -> str:
        known, stamp = self._known[path], _stamp(path)
        if not stamp:
            return f"{_shown(path)} is gone"
        if stamp != known.stamp or (closely and stamp[0] < _LARGE):
            if set(known.hashes).isdisjoint(_hashes(path)):
                return f"{_shown(path)} has changed"
            self._known[path] = replace(known, stamp=stamp)
        return ""

    def _novelty(self, path: str, found: Input, *, is_recheck: bool) -> str:
        """Say why a file that is read for the first time means that the data has changed, or return ""."""
        folder, name = os.path.split(path)
        while folder not in self._known and (above := os.path.dirname(folder)) != folder:
            folder, name = above, os.path.basename(folder)
        listing = self._known.get(folder)
        is_listed = listing and listing.use == "listed" and not listing.held_out
        if listing and is_listed and name not in listing.entries and not path.endswith(".py"):
            return f"{_shown(path)} is new"
        if is_recheck:  # which reads what was read before, unless the run is resumed from another folder
            name = os.path.basename(path)
            twins = {
                at: one for at, one in self._known.items() if one.hashes and os.path.basename(at) == name
            }
            if twins and all(set(one.hashes).isdisjoint(found.hashes) for one in twins.values()):
                return f"{_shown(path)} differs from {_shown(next(iter(twins)))}"
        return ""

    def _relevant(self, paths: Collection[str]) -> list[str]:
        own = os.path.join(self._log.folder.resolve(), "") if paths else ""  # it may have been renamed
        return sorted(
            path for path in paths if not path.startswith(own) and not _KEYS.fullmatch(os.path.basename(path))
        )

    def _has_room(self) -> bool:
        self._written += 1
        return self._written <= _MOST_WRITTEN

    def _name(self, path: str) -> str:
        return os.path.relpath(path, self._base) if os.path.join(path, "").startswith(self._near) else path


def _stamp(path: str) -> tuple[int, ...]:
    """Return the size, times and inode that the log keeps of a regular file, or () if it is none."""
    found = regular_file(path)
    return (found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino) if found else ()


def _hashes(path: str) -> tuple[str, ...]:
    try:
        with open(path, "rb") as file:
            whole = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        code = code_of(Path(path).read_bytes()) if path.endswith(".py") else None
    except OSError as error:
        return (str(error.errno),)
    return (whole,) if code is None else (whole, digest(code))


def _entries(folder: str) -> tuple[str, ...]:
    try:
        return tuple(sorted(os.listdir(folder)))
    except OSError:
        return ()


def _shown(path: str) -> str:
    near = os.path.relpath(path)
    return path if near.startswith("..") else near
