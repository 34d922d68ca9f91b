"""Where a task comes from, so that two tasks of one name never share a default folder."""

import contextlib
import itertools
import os
from pathlib import Path

from ulmus.core.errors import UlmusError
from ulmus.domains.domain import Domain
from ulmus.elites.header import read_header
from ulmus.run.log import Log


def origin_of(task: object) -> Path | None:
    """The task's file or folder, or the file that defines its scorer."""
    task = task.score if isinstance(task, Domain) else task
    if callable(task):
        task = getattr(getattr(task, "__code__", None), "co_filename", None)
    return Path(task).resolve() if isinstance(task, str | os.PathLike) and os.path.exists(task) else None


def stored_origin(origin: Path | None, out: Path) -> str | None:
    """From the run's folder, so that the two can be moved together."""
    return os.path.relpath(origin, out.resolve()) if origin else None


def unshared(out: Path, origin: Path | None) -> Path:
    """Among `out`, `out`-2, `out`-3 and so on: this task's own run, or the first that is no other's."""
    folders = (out.with_name(f"{out.name}-{number}") if number > 1 else out for number in itertools.count(1))
    free = None
    for folder in folders:
        if not folder.exists():
            return free or folder
        if (owner := _owner(folder)) == origin:
            return folder
        if free is None and not (owner and origin and owner.exists()):  # the task may have been moved
            free = folder
    raise AssertionError


def _owner(folder: Path) -> Path | None:
    with contextlib.suppress(UlmusError), Log(folder) as log:
        if len(log) and (origin := read_header(log).origin):
            return (folder.resolve() / origin).resolve()
    return None
