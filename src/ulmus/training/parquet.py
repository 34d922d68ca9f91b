"""Reading a Parquet file whose columns are texts."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ulmus.core.errors import UsageError, needs_extra, printable
from ulmus.core.tables import Columns, column_name, read_rows
from ulmus.training.diffs import FORMAT, FORMAT_KEY

_PAGE = 64
_SURROGATE = re.compile("[\ud800-\udfff]")


def has_columns(path: Path, columns: Columns) -> bool:
    if path.suffix.lower() != ".parquet":
        return False
    with _parquet(path) as file:
        return set(columns.needed) <= set(map(column_name, file.schema_arrow.names))


def rows_of(path: Path, columns: Columns, *optional: str) -> Iterator[dict[str, str]]:
    """Of Parquet, a few at a time, or of any other table."""
    if path.suffix.lower() == ".parquet":
        yield from _streamed(path, columns, optional)
        return
    for number, row in enumerate(read_rows(path, columns), 1):
        if _SURROGATE.search("".join(row.values())):
            raise UsageError(
                f"{path}, row {number}: a text has half of a character, such as \\ud83d. Mend it."
            )
        yield row


def _streamed(path: Path, columns: Columns, optional: tuple[str, ...]) -> Iterator[dict[str, str]]:
    needed = columns.needed
    with _parquet(path) as file:
        names = {column_name(name): name for name in file.schema_arrow.names}
        if lacking := next((name for name in needed if name not in names), None):
            found = printable(", ".join(names)[:500])
            raise UsageError(f"{path} has no column {lacking!r}. The columns are: {found}. {columns.advice}")
        wanted = {name: names[name] for name in (*needed, *optional) if name in names}
        pages = file.iter_batches(_PAGE, columns=list(wanted.values()))
        for number, cells in enumerate((cells for page in pages for cells in page.to_pylist()), 1):
            row = {
                name: cells[own] for name, own in wanted.items() if name in needed or cells[own] is not None
            }
            if odd := next((name for name, cell in row.items() if not isinstance(cell, str)), None):
                raise UsageError(f"{path}, row {number}: {odd!r} is not a text. Mend or delete the row.")
            yield row


@contextlib.contextmanager
def _parquet(path: Path) -> Iterator[Any]:
    with needs_extra("Parquet", "parquet"):
        import pyarrow as pa
        import pyarrow.parquet as pq
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            if int((file.schema_arrow.metadata or {}).get(FORMAT_KEY, 0)) > FORMAT:
                raise UsageError(f"{path} is from a newer Ulmus. Upgrade Ulmus to read it.")
            yield file
    except (OSError, ValueError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or f"it is not a whole Parquet file ({error!s:.200})"
        raise UsageError(f"Cannot read {path}: {reason}.") from None
