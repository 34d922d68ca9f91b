"""A user's rows, from a table as spreadsheets save it and people type it, or from JSON."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from ulmus.core.errors import UsageError, printable

_MAX_BYTES = 200_000_000
_MAX_ROWS = 1_000_000
_HEADER_WITHIN = 100  # lines that are not blank
_ENDINGS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")
_SAVE = 'Save it as "CSV UTF-8", or as JSON in UTF-8.'
_FILLED_LINE = re.compile(r"^[^\S\n]*+\S.*", re.MULTILINE)

_T = TypeVar("_T")
_Rows = Iterator[tuple[str, dict[str, str]]]  # each row after its place in the file


def column_name(name: str) -> str:
    """Normalise a column's name, and drop the ending _str that the paper's templates give each."""
    return re.sub(r"[\s-]+", "_", name.strip().casefold()).removesuffix("_str")


@dataclass(frozen=True)
class Columns:
    """The columns that every row has to fill, and other names for them."""

    needed: Sequence[str]
    advice: str  # for when one is missing
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the first that is there stands in
    verbatim: bool = False  # whether texts in JSON keep the white space around them
    likely: Sequence[str] = ()  # where none is needed, a line with one of these is taken for the header

    def names(self, header: Iterable[str]) -> list[str]:
        names = [column_name(cell) for cell in header]
        for name, others in self.aliases.items():
            if found := next((other for other in (name, *others) if other in names), None):
                names[names.index(found)] = name
        return names


def read_rows(path: Path, columns: Columns) -> list[dict[str, str]]:
    """Rows keyed by `column_name`, without white space around their cells."""
    text, ending = _text(path), path.suffix.lower()
    if ending in (".json", ".jsonl", ".ndjson"):
        rows = _json_rows(_document(text, path) if ending == ".json" else _json_lines(text, path), columns)
    else:
        rows = _delimited_rows(text, path, columns)
    examples = []
    for where, row in rows if text.strip() else ():
        for column in columns.needed:
            if not row[column]:
                raise UsageError(f"{where}: {column!r} is empty. Fill it in, or delete the row.")
        examples.append(row)
    if not examples:
        raise UsageError(f"{path} has no rows. Add at least one.")
    return examples


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UsageError(f"{path} is larger than {_MAX_BYTES // 10**6} MB. Give a sample of its rows.")
        if path.suffix.lower() not in _ENDINGS:
            raise UsageError(f"{path} does not end in one of {', '.join(_ENDINGS)}. {_SAVE}")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its path.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. {_SAVE}") from None
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text: it holds zero bytes. {_SAVE}")
    return text


def _limited(rows: Iterable[_T], path: Path) -> list[_T]:
    if len(kept := list(islice(rows, _MAX_ROWS + 1))) > _MAX_ROWS:
        raise UsageError(f"{path} has more than {_MAX_ROWS:,} rows. Give a sample of them.")
    return kept


def _names(header: Iterable[str], columns: Columns, where: str) -> list[str]:
    names = columns.names(header)
    for column in columns.needed:
        if column not in names:
            found = printable(", ".join(filter(None, names))[:500]) or "none"
            raise UsageError(
                f"{where}: there is no column {column!r}. The columns are: {found}. {columns.advice}"
            )
        if names.count(column) > 1:
            raise UsageError(f"{where}: the column {column!r} stands twice. Rename or delete one.")
    return names


def _delimited_rows(text: str, path: Path, columns: Columns) -> _Rows:
    # The limit is the whole process's, and 131,072 characters unless it is raised.
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_BYTES))
    start, separator = _header(text, columns, "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|")
    records = _records(text[start:], separator, text.count("\n", 0, start) + 1, path)
    line, header = next(records, (0, []))
    names = _names(header, columns, f"{path}, line {line}") if header else []
    # Columns with no name that come first hold row numbers, as pandas and R write them.
    first = next((index for index, name in enumerate(names) if name), 0)
    for line, cells in records:
        where, row = f"{path}, line {line}", dict[str, str]()
        for name, cell in zip_longest(names[first:], cells[first:], fillvalue=""):
            if name:
                row.setdefault(name, cell.strip())
            elif cell.strip():
                raise UsageError(
                    f"{where}: the header has no name for the cell {cell.strip()[:60]!r}. "
                    f"Put double quotes around a cell that holds {separator!r}, or name the column."
                )
        yield where, row


def _header(text: str, columns: Columns, separators: str) -> tuple[int, str]:
    """Where the header starts, and its separator. If no line has all the columns, the likeliest line."""

    def fit(choice: tuple[re.Match[str], str]) -> tuple[int, bool, int, int]:
        line, separator = choice
        cells = next(csv.reader([line[0][:100_000]], delimiter=separator, skipinitialspace=True))
        names = set(columns.names(cells)) - {""}
        missing = len(set(columns.needed) - names) + bool(columns.likely and names.isdisjoint(columns.likely))
        return -missing, len(names) > (1 if missing else 0), -line.start(), len(names)

    if declared := re.match(r'"?sep=([^\w\n" ])', text, re.IGNORECASE):
        separators = declared[1] + separators
    lines = islice(_FILLED_LINE.finditer(text), _HEADER_WITHIN)
    line, separator = max(((line, separator) for line in lines for separator in separators), key=fit)
    return line.start(), separator


def _records(text: str, separator: str, first: int, path: Path) -> Iterator[tuple[int, list[str]]]:
    rough = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
    if text.count("\n") > _MAX_ROWS:  # so that too many rows are refused before the slow work
        _limited(islice((None for cells in rough if "".join(cells).strip()), 1, None), path)
    # Only a strict reader notices an unclosed quote, and it allows no space around a quoted cell.
    mark = re.escape(separator)
    space = rf"[^\S\n{mark}]*+"
    text = re.sub(rf'(?<![^\n{mark}]){space}("(?:[^"]++|"")*+"){space}(?![^\n{mark}])', itemgetter(1), text)
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = first + reader.line_num
    except csv.Error:
        raise UsageError(
            f"{path}, line {line}: a cell opens with a quote that is not closed at its end. "
            'Close it, and write a quote inside the cell as "".'
        ) from None


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _json_lines(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    lines = ((number, line) for number, line in enumerate(_lines(text), 1) if line.strip())
    for number, line in _limited(lines, path):
        where = f"{path}, line {number}"
        yield where, _decoded(line.rstrip(), where, "Write one object a line, or name a list's file .json.")


def _document(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    document = _decoded(text, str(path), "Mend it, or name the file .jsonl if it has one object a line.")
    examples = document.get("examples") if isinstance(document, dict) else document
    if not isinstance(examples, dict | list):
        raise UsageError(f'{path} has no examples. Write a list of objects, or put them under "examples".')
    keyed = examples.items() if isinstance(examples, dict) else enumerate(examples, 1)
    for key, example in _limited(keyed, path):
        yield f"{path}, example {printable(str(key))}", example


def _decoded(text: str, where: str, advice: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}" if "\n" in text else f"column {error.colno}"
        raise UsageError(f"{where}, {place}: not valid JSON ({error.msg}). {advice}") from None
    except RecursionError:
        raise UsageError(f"{where}: the JSON is nested too deeply. Write flat objects.") from None
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None
    except ValueError:
        raise UsageError(f"{where}: a number has too many digits. Put it in quotes.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise UsageError(f"the key {key[:60]!r} stands twice in one object. Rename or delete one.")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _json_rows(examples: Iterable[tuple[str, Any]], columns: Columns) -> _Rows:
    for where, example in examples:
        if not isinstance(example, dict):
            raise UsageError(f'{where}: not an object. Write each example as {{"column": "text"}}.')
        if any(cells := [_cell(value, columns.verbatim) for value in example.values()]):
            names = _names(example, columns, where)
            yield where, {name: cell for name, cell in zip(names, cells, strict=True) if name}


def _cell(value: object, verbatim: bool) -> str:
    if isinstance(value, str):
        return value if verbatim else value.strip()
    return "" if value is None else json.dumps(value, ensure_ascii=False)
