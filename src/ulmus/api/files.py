"""Writing a file without risking the one that is there."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ulmus.core.errors import UlmusError, UsageError
from ulmus.runs.log import FILENAME


@contextlib.contextmanager
def replacing(path: Path, *, follow_links: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    target = Path(os.path.realpath(path)) if follow_links else path
    if target.name.startswith(FILENAME):
        raise UsageError(f"{path} would replace a run's log. Give another name.")
    draft = target.parent / f".{target.name}.{secrets.token_hex(4)}"
    try:
        if path.is_char_device() or path.is_fifo():  # such as /dev/stdout
            with path.open("wb") as stream:
                yield stream
            return
        with draft.open("xb") as file:
            yield file
        draft.replace(target)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise UlmusError(f"Cannot write {path}: {error.strerror}. Mend that, and try again.") from None
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
