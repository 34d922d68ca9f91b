"""The data set of diffs: its rows, why others are left out, and its Parquet file."""

import hashlib
import sqlite3
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, BinaryIO, NamedTuple

from ulmus.core.errors import needs_extra

FORMAT = 1
FORMAT_KEY = b"ulmus.diffs"
TRAIN, TEST = "train", "test"


class Row(NamedTuple):
    source: str  # the repository or the run
    commit: str  # its id, or that of the run's individual
    kind: str  # commit, run, or the kind of a made bug
    path: str
    language: str
    licence: str
    message: str
    before: str | bytes  # bytes are UTF-8
    after: str | bytes
    diff: str  # a whole patch
    split: str


class Skip(StrEnum):
    """What a filter removes, in the order in which they are tried."""

    LICENCE = "repositories with a copyleft or unknown licence"
    STARS = "repositories with too few stars"
    MERGE = "merge commits"
    SHALLOW = "commits at which a shallow clone ends"
    MESSAGE = "files of commits with a short message"
    LANGUAGE = "files in other languages, or in a commit with one"
    SPECIAL = "links and submodules"
    DELETED = "deleted files"
    UNCHANGED = "files that are empty, or only renamed or given another mode"
    DUPLICATE = "duplicates"
    MISSING = "files that the clone does not hold"
    LARGE = "files that are too large"
    BINARY = "binary files"
    ENCODING = "files that are not UTF-8"
    SECRET = "files that hold a key"
    WORSE = "children that are no better than their parent"


class Seen:
    """Changes so far, in a temporary database so that memory stays flat."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE seen (key BLOB PRIMARY KEY) WITHOUT ROWID")

    def is_new(self, before: bytes, after: bytes) -> bool:
        key = hashlib.sha256(before + b"\0" + after).digest()[:16]
        return bool(self._db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,)).rowcount)

    def close(self) -> None:
        self._db.close()


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        with needs_extra("Parquet", "parquet"):
            import pyarrow as pa
            import pyarrow.parquet as pq
        self._arrow: Any = pa
        self._schema = pa.schema([(name, pa.string()) for name in Row._fields], {FORMAT_KEY: str(FORMAT)})
        repeating = [name for name in Row._fields if name not in ("before", "after", "diff")]
        self._parquet = pq.ParquetWriter(
            file, self._schema, compression="zstd", use_dictionary=repeating, write_statistics=False
        )

    def write(self, rows: Sequence[Row]) -> None:
        if rows:
            self._parquet.write_table(self._arrow.table(list(zip(*rows, strict=True)), schema=self._schema))

    def close(self) -> None:
        self._parquet.close()
