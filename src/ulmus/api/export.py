"""Individuals as JSON Lines, CSV or Parquet, streamed so that memory stays flat."""

import csv
import io
import itertools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO

from ulmus.core.errors import missing_extra
from ulmus.core.records import Individual

_COLUMNS = (
    "id",
    "parents",
    "operator",
    "model",
    "island",
    "status",
    "fitness",
    "measures",
    "feedback",
    "genome",
    "data",
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def _row(individual: Individual) -> dict[str, Any]:
    return {column: getattr(individual, column) for column in _COLUMNS}


def write_jsonl(individuals: Iterable[Individual], measures: Sequence[str], file: BinaryIO) -> None:
    for individual in individuals:
        file.write(json.dumps(_row(individual)).encode() + b"\n")


def write_csv(individuals: Iterable[Individual], measures: Sequence[str], file: BinaryIO) -> None:
    """Each measure of the map also has a column of its own."""
    text = io.TextIOWrapper(file, encoding="utf-8", errors="replace", newline="")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*_COLUMNS, *(f"measures.{name}" for name in measures)])
    for individual in individuals:
        row = _row(individual)
        row |= {column: json.dumps(row[column]) for column in ("parents", "measures", "data")}
        writer.writerow([*map(_inert, row.values()), *map(individual.measures.get, measures)])
    text.detach()


def _inert(cell: object) -> object:
    """A spreadsheet takes a leading apostrophe to mean text, and so runs no formula."""
    if isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell


def write_parquet(individuals: Iterable[Individual], measures: Sequence[str], file: BinaryIO) -> None:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ModuleNotFoundError:
        raise missing_extra("Parquet", "parquet") from None
    kinds = {
        "id": pa.int64(),
        "island": pa.int64(),
        "parents": pa.list_(pa.int64()),
        "fitness": pa.float64(),
        "measures": pa.map_(pa.string(), pa.float64()),
    }
    schema = pa.schema([(column, kinds.get(column, pa.string())) for column in _COLUMNS])
    rows = (_row(individual) | {"data": json.dumps(individual.data)} for individual in individuals)
    with pq.ParquetWriter(file, schema) as writer:
        while page := list(itertools.islice(rows, 5000)):
            writer.write_table(pa.Table.from_pylist(page, schema))


WRITERS: dict[str, Callable[[Iterable[Individual], Sequence[str], BinaryIO], None]] = {
    "jsonl": write_jsonl,
    "csv": write_csv,
    "parquet": write_parquet,
}
