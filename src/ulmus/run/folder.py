"""Claiming a folder for its one writer. The kernel frees the claim if this process dies."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from ulmus.core.errors import UlmusError, UsageError, Warn
from ulmus.core.secrets import masked
from ulmus.run.database import FILENAME
from ulmus.run.location import Location
from ulmus.run.log import Log

_LOCK = ".lock"
_WARNING = ".warning"
_FRESH = 90  # seconds. A model that keeps failing warns once a minute
_PATIENCE = 0.3  # seconds, since `is_live` holds the lock for an instant


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[Log]:
    """Open a run's log, new or old, for writing."""
    with reserved(folder), Log(folder, write=True) as log:
        yield log


def is_live(folder: Path) -> bool:
    """Whether some process has claimed the folder."""
    try:
        if (folder / _LOCK).is_file():
            with filelock.FileLock(folder / _LOCK, timeout=0.01, poll_interval=0.005):
                pass
    except OSError as error:  # nobody writes in a folder that cannot be written in
        return isinstance(error, filelock.Timeout)
    return False


def leave_warning(folder: Path, text: str) -> None:
    with contextlib.suppress(OSError):
        (folder / _WARNING).unlink(missing_ok=True)  # it may be a link
        with (folder / _WARNING).open("x", encoding="utf-8", errors="replace") as file:
            file.write(masked(text))


def with_watchers(warn: Warn, folder: os.PathLike[str]) -> Warn:
    """Wrap `warn`, so that each warning is also left in the run's folder for whoever watches the run."""

    def warn_all(message: str) -> None:
        warn(message)
        with contextlib.suppress(UlmusError):  # the folder is gone, which the run will say
            leave_warning(Path(folder), message)

    return warn_all


def latest_warning(folder: Path) -> tuple[str, float] | None:
    """The run's last warning and its age in seconds, or None if it is no longer fresh."""
    path = folder / _WARNING
    with contextlib.suppress(OSError):
        if path.is_file() and not path.is_symlink() and (age := time.time() - path.stat().st_mtime) < _FRESH:
            with path.open(encoding="utf-8", errors="replace") as file:
                return file.read(1000), max(0.0, age)
    return None


def reserved(folder: Path) -> contextlib.AbstractContextManager[None]:
    return locked(folder, FILENAME, "run", "Watch it with `ulmus show`, stop")


@contextlib.contextmanager
def locked(folder: Path, mark: str, kind: str, remedy: str = "Stop") -> Iterator[None]:
    """Lock a folder for writing. It has to be new, empty, or of this `kind`, as a file `mark` shows."""
    lock = filelock.FileLock(folder / _LOCK, timeout=_PATIENCE, thread_local=False)
    try:
        if folder.is_file():
            raise UsageError(f"{folder} is a file. Give a folder as --out.")
        folder.mkdir(parents=True, exist_ok=True)
        names = [entry.name for entry in folder.iterdir() if not entry.name.startswith(".")]
        if names and mark not in names:
            raise UsageError(
                f"{folder} is not a {kind}, and is not empty. Give a new or empty folder as --out."
            )
        lock.acquire()
        location = Location(folder)
    except filelock.Timeout:
        raise UlmusError(f"A {kind} is live in {folder}. {remedy} it first, or give another --out.") from None
    except OSError as error:
        raise UlmusError(
            f"Cannot write in {folder}: {error.strerror}. Mend that, or give another --out."
        ) from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError, UlmusError):
            Path(location, _WARNING).unlink(missing_ok=True)
        location.close()
        lock.release()
