"""A pipeline's examples, and their three uses: reflection, selection and the final figure."""

import itertools
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from ulmus.core.errors import UsageError
from ulmus.core.seeding import digest
from ulmus.core.tables import Columns, read_rows
from ulmus.tasks.fingerprint import described

Given = Iterable[Any] | str | os.PathLike[str]

MAX_EXAMPLES = 1_000_000
_MOST_HELD_OUT = 500  # unless the user gives them
_MOST_SELECTION = _MOST_REFLECTION = 2000


class Example(NamedTuple):
    value: Any  # as the user's function gets it
    key: str  # a hash of its content


@dataclass(frozen=True)
class Split:
    reflection: Sequence[Example]  # the writer sees these, and prompts may quote them
    selection: Sequence[Example]  # these decide which candidate is the best
    held_out: Sequence[Example]

    @property
    def fingerprint(self) -> str:
        return digest(
            [[one.key for one in part] for part in (self.reflection, self.selection, self.held_out)]
        )


def read(given: Given | None, name: str, columns: Columns) -> list[Any] | None:
    """The rows of a table's file or of a data frame, or the members of any other collection."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        return read_rows(Path(given), columns)
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise UsageError(f"Give `{name}` as a list, a data frame or a file's path, and not {given!r:.60}.")
    source: Any = given
    if hasattr(source, "to_dicts"):  # Polars
        source = source.to_dicts()
    elif hasattr(source, "columns") and hasattr(source, "to_dict"):
        source = source.to_dict("records")
    if len(rows := list(itertools.islice(source, MAX_EXAMPLES + 1))) > MAX_EXAMPLES:
        raise UsageError(f"`{name}` has more than {MAX_EXAMPLES:,} examples. Give a sample of them.")
    if not rows:
        raise UsageError(f"`{name}` is empty. Give some examples.")
    return rows


def as_json(value: object) -> Any:
    """An example or a model's output as JSON, which is the same in every process."""
    return to_jsonable_python(value, fallback=_plain, bytes_mode="base64", inf_nan_mode="strings")


def as_text(value: object) -> str:
    plain = as_json(value) if not isinstance(value, str) else value
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _plain(value: Any) -> object:
    if hasattr(value, "toDict"):  # DSPy's
        return value.toDict()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "tobytes"):  # a picture
        return f"<{type(value).__name__} {digest(value.tobytes().hex())}>"
    return (getattr(value, "__dict__", None) and described(vars(value))) or described(value)


def split(
    examples: Sequence[Any],
    selection: Sequence[Any] | None,
    test: Sequence[Any] | None,
    hold_out: float,
    inputs_of: Callable[[Any], object],
) -> Split:
    """It is the same for every seed of a run, so that runs compare. No input has two uses."""

    def by_input(rows: Sequence[Any], *taken: Mapping[str, Any]) -> dict[str, Any]:
        keyed = {" ".join(as_text(inputs_of(row)).casefold().split()): row for row in rows}
        keys = [key for key in keyed if not any(key in other for other in taken)]
        Random(0).shuffle(keys)
        return {key: keyed[key] for key in keys}

    def take(rows: dict[str, Any], count: int) -> dict[str, Any]:
        return {key: rows.pop(key) for key in list(rows)[:count]}

    held_out = by_input(test or ())
    chosen = by_input(selection or (), held_out)
    if not (rest := by_input(examples, held_out, chosen)):  # the same ones were given for both
        rest, chosen = chosen, {}
    if test is None:
        held_out = take(rest, min(_MOST_HELD_OUT, max(hold_out > 0, round(hold_out * len(rest)))))
    chosen = chosen or take(rest, min(_MOST_SELECTION, (len(rest) + 1) // 2))
    if not rest or not chosen:
        raise UsageError(
            "There are too few different examples to keep some for reflection, for selection and for the "
            "final figure. Give at least 3, and better 100 or more."
        )
    parts = take(rest, _MOST_REFLECTION), take(chosen, _MOST_SELECTION), held_out
    return Split(*([Example(row, digest(as_text(row))) for row in part.values()] for part in parts))
