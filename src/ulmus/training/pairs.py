"""Reading a file to train on: diffs, or prompts with their completions."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ulmus.core.errors import UsageError, missing_extra, printable
from ulmus.core.tables import Columns, column_name, read_rows
from ulmus.edits.commits import TAG, diff_prompt, hunks_of
from ulmus.training.diffs import FORMAT, FORMAT_KEY

_ADVICE = "Give the columns prompt and completion, or a Parquet file from `ulmus dataset diffs`."
_OF_DIFFS = Columns(("path", "before", "message", "diff"), _ADVICE)
_OF_PAIRS = Columns(("prompt", "completion"), _ADVICE, verbatim=True)
_SPLITS = {"": False, "train": False, "training": False} | dict.fromkeys(
    ("test", "validation", "valid", "val", "dev", "eval", "held_out"), True
)
_PAGE = 64


@dataclass(frozen=True)
class Pair:
    prompt: str
    completion: str
    cue: str = ""  # ends the prompt, and is scored too
    held_out: bool = False


def holds_diffs(path: Path) -> bool:
    if path.suffix.lower() != ".parquet":
        return False
    with _parquet(path) as file:
        return set(_OF_DIFFS.needed) <= set(map(column_name, file.schema_arrow.names))


def read_pairs(path: Path) -> Iterator[Pair]:
    if holds_diffs(path):
        for row in parquet_rows(path, _OF_DIFFS, "split"):
            prompt = diff_prompt(row["path"], row["before"], row["message"]).removesuffix(TAG)
            yield Pair(prompt, " " + hunks_of(row["diff"]), TAG, is_held_out(row, path))
    elif path.is_dir():
        raise UsageError(
            f"{path} is a folder. Make a data set of a run or a repository with `ulmus dataset diffs`."
        )
    else:
        is_parquet = path.suffix.lower() == ".parquet"
        for row in parquet_rows(path, _OF_PAIRS, "split") if is_parquet else read_rows(path, _OF_PAIRS):
            yield Pair(row["prompt"], row["completion"], held_out=is_held_out(row, path))


def is_held_out(row: dict[str, str], path: Path) -> bool:
    if (held_out := _SPLITS.get(column_name(row.get("split", "")))) is None:
        raise UsageError(f"{path} has a row whose split is {row['split']!r:.40}. Write train or test.")
    return held_out


def parquet_rows(path: Path, columns: Columns, *optional: str) -> Iterator[dict[str, str]]:
    """A few at a time."""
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
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ModuleNotFoundError:
        raise missing_extra("Parquet", "parquet") from None
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            if int((file.schema_arrow.metadata or {}).get(FORMAT_KEY, 0)) > FORMAT:
                raise UsageError(f"{path} is from a newer Ulmus. Upgrade Ulmus to read it.")
            yield file
    except (OSError, ValueError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or f"it is not a whole Parquet file ({error!s:.200})"
        raise UsageError(f"Cannot read {path}: {reason}.") from None
