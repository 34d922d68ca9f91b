"""Remembering what Ulmus wrote in a file, to tell its own output from a person's work."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from ulmus.core.errors import UsageError
from ulmus.core.seeding import digest

_ATTRIBUTE = "user.ulmus.sha256"
_RECORDS = ".ulmus-written"
_LARGEST_RECORD = 10_000  # bytes


def content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> bool:
    """Keep the file's hash in an extended attribute of its own. False if the system has none."""
    try:
        os.setxattr(path, _ATTRIBUTE, content_hash(path).encode())
    except (AttributeError, OSError):
        return False
    return True


def matches_stamp(path: Path) -> bool:
    try:
        return os.getxattr(path, _ATTRIBUTE) == content_hash(path).encode()
    except (AttributeError, OSError):
        return False


class WrittenFiles:
    """The hashes of the files that Ulmus wrote under a folder, kept in a hidden folder there.

    Each file has a record of its own, so that processes which write different files need no lock.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._records = folder, folder / _RECORDS
        if self._records.is_symlink():
            raise UsageError(f"{self._records} is a link, which may lead anywhere. Remove the link.")

    def names(self) -> list[str]:
        records = self._records.iterdir() if self._records.is_dir() else ()
        return sorted(record[0] for record in map(_read, records) if record)

    def is_untouched(self, name: str) -> bool:
        path, record = self._folder / name, _read(self._records / digest(name))
        return bool(record) and path.is_file() and not path.is_symlink() and content_hash(path) in record[1:]

    def expect(self, name: str, draft: Path) -> None:
        """Record a draft before it replaces the file. Both hashes count, in case the process dies between."""
        path, record = self._folder / name, self._records / digest(name)
        hashes = [content_hash(one) for one in (draft, path) if one.is_file()]
        self._records.mkdir(exist_ok=True)
        record.unlink(missing_ok=True)  # it may be a link
        with record.open("x", encoding="ascii") as file:
            json.dump([name, *hashes], file)

    def forget(self, name: str) -> None:
        (self._records / digest(name)).unlink(missing_ok=True)


def _read(record: Path) -> list[str]:
    """A file's name and then its hashes, or nothing if the record is missing or damaged."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        if record.is_file() and record.stat().st_size < _LARGEST_RECORD:
            parts = json.loads(record.read_bytes())
            if isinstance(parts, list) and all(isinstance(part, str) for part in parts):
                return parts
    return []
