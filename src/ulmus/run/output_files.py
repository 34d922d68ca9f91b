"""Writing a file without risking the one that is there."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ulmus.core.errors import UlmusError, UsageError
from ulmus.run.database import FILENAME
from ulmus.run.written_files import WrittenFiles, matches_stamp, stamp


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file to write at a user's path. It may only replace an unedited output of Ulmus."""
    with explained(path):
        if path.is_char_device() or path.is_fifo():  # such as /dev/stdout
            with path.open("wb") as stream:
                yield stream
            return
        check_replaceable(path)
        target = Path(os.path.realpath(path))
        with drafted(target, partial(_prepare, path, target)) as file:
            yield file


def check_replaceable(path: Path) -> None:
    """Raise if writing at the path would lose something. An empty file, as from `mktemp`, may go."""
    target = Path(os.path.realpath(path))
    if target.name.startswith(FILENAME):
        raise UsageError(f"{path} would replace a run's log. Give another name.")
    with explained(path):
        if not target.is_file() or not target.stat().st_size or matches_stamp(target):
            return
        if not WrittenFiles(target.parent).is_untouched(target.name):
            raise UsageError(
                f"{path} exists, and Ulmus did not write it or it has been edited since. "
                "Give another name, or delete the file."
            )


@contextlib.contextmanager
def drafted(target: Path, prepare: Callable[[Path], None] = lambda draft: None) -> Iterator[BinaryIO]:
    """Open a draft that replaces `target`, whatever that holds, once it is whole and prepared."""
    draft = target.parent / f".ulmus-draft-{secrets.token_hex(4)}"
    try:
        with draft.open("xb") as file:
            yield file
        prepare(draft)
        draft.replace(target)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UlmusError(f"Cannot write {path}: {error.strerror}. Mend that, and try again.") from None


def _prepare(path: Path, target: Path, draft: Path) -> None:
    check_replaceable(path)  # again, since the draft may have taken hours
    if not stamp(draft):
        WrittenFiles(target.parent).expect(target.name, draft)
    if target.is_file():
        shutil.copymode(target, draft)
