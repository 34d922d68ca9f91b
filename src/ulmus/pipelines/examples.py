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
from ulmus.core.tables import Columns, column_name, read_rows
from ulmus.tasks.fingerprint import described

Given = Iterable[Any] | str | os.PathLike[str]
_Groups = dict[str, dict[str, Any]]  # examples by their input, and then by their whole text

MAX_EXAMPLES = 1_000_000
_MOST_HELD_OUT = 500  # unless the user gives them
_MOST_SELECTION = _MOST_REFLECTION = 2000


class Example(NamedTuple):
    value: Any  # as the user's function gets it
    key: str  # a hash of its content

    def copy(self) -> Any:
        """The value with new lists and dictionaries, which a pipeline may add to or take from."""
        return _copied(self.value)


def _copied(value: Any) -> Any:
    if type(value) in (dict, _Row):
        return type(value)((name, _copied(one)) for name, one in value.items())
    return list(map(_copied, value)) if type(value) is list else value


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


class _Row(dict[str, str]):
    """A table's row. It also answers to a column's name as the file spells it."""

    def __missing__(self, name: str) -> str:
        if column_name(str(name)) not in self:
            raise KeyError(name)
        return self[column_name(name)]


def read(given: Given | None, name: str, columns: Columns) -> list[Any] | None:
    """The rows of a table's file or of a data frame, or the members of any other collection."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        return list(map(_Row, read_rows(Path(given), columns)))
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

    def by_input(rows: Sequence[Any], *taken: _Groups) -> _Groups:
        groups: _Groups = {}
        for row in rows:
            key = " ".join(as_text(inputs_of(row)).casefold().split())
            if not any(key in other for other in taken):
                groups.setdefault(key, {})[as_text(row)] = row
        return dict(Random(0).sample(list(groups.items()), len(groups)))

    def take(groups: _Groups, count: int) -> _Groups:
        return {key: groups.pop(key) for key in list(groups)[:count]}

    held_out = by_input(test or ())
    chosen = by_input(selection or (), held_out)
    if not (rest := by_input(examples, held_out, chosen)):  # the same ones were given for both
        rest, chosen = chosen, {}
    if test is None:
        held_out = take(rest, min(_MOST_HELD_OUT, max(hold_out > 0, round(hold_out * len(rest)))))
    chosen = chosen or take(rest, min(_MOST_SELECTION, (len(rest) + 1) // 2))
    if not rest or not chosen:
        raise UsageError(
            "There are too few different inputs to keep some for reflection, for selection and for the "
            "final figure. Give at least 3, and better 100 or more."
        )
    most_held_out = _MOST_HELD_OUT if test is None else MAX_EXAMPLES
    return Split(
        _spread(rest, _MOST_REFLECTION), _spread(chosen, _MOST_SELECTION), _spread(held_out, most_held_out)
    )


def _spread(groups: _Groups, most: int) -> list[Example]:
    """One example of each input, then a second of each, and so on."""
    rounds = itertools.zip_longest(*(group.items() for group in itertools.islice(groups.values(), most)))
    pairs = itertools.islice(filter(None, itertools.chain.from_iterable(rounds)), most)
    return [Example(row, digest(text)) for text, row in pairs]
