"""Claiming a run's folder for its one writer."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from ulmus.core.errors import UlmusError, UsageError
from ulmus.runs.log import FILENAME, Log

_LOCK = ".lock"


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[Log]:
    """The folder's log, new or old, for writing. The kernel frees the claim if this process dies."""
    lock = filelock.FileLock(folder / _LOCK, blocking=False, thread_local=False)
    try:
        if folder.is_file():
            raise UsageError(f"{folder} is a file. Give a folder as --out.")
        folder.mkdir(parents=True, exist_ok=True)
        names = [entry.name for entry in folder.iterdir() if not entry.name.startswith(".")]
        if names and FILENAME not in names:
            raise UsageError(f"{folder} is not a run, and is not empty. Give a new or empty folder as --out.")
        lock.acquire()
    except filelock.Timeout:
        raise UlmusError(
            f"A run is live in {folder}. Watch it with `ulmus show`, stop it first, or give another --out."
        ) from None
    except OSError as error:
        raise UlmusError(
            f"Cannot write in {folder}: {error.strerror}. Mend that, or give another --out."
        ) from None
    try:
        with Log(folder, write=True) as log:
            yield log
    finally:
        lock.release()
