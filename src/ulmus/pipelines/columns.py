"""Which columns of the examples are the input, and which is the answer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ulmus.core.errors import UsageError
from ulmus.core.tables import column_name
from ulmus.pipelines.examples import as_text
from ulmus.pipelines.settings import Options
from ulmus.pipelines.slots import Slots

ANSWERS = "answer", "output", "label", "expected", "target"  # the usual names of that column
_INPUTS = "input", "question", "text", "problem", "query"
_NUMBERING = "id", "idx", "index"  # these differ between two copies of an example
_VARIED = 20  # different values, with which a column of a usual name is taken for the whole input


def for_a_function(
    rows: Sequence[Any], slots: Mapping[str, Slots], options: Options
) -> tuple[str | None, list[str]]:
    """The answers' column, if there is one, and those that keep examples of one input together."""
    columns = _columns(rows)
    given = [_needed(columns, name, "inputs") for name in options.inputs]
    filled = _found(
        columns, (name for one in slots.values() for name in one.marks if column_name(name) != "answer")
    )
    answer = _answer([name for name in columns if options.answer or name not in (*given, *filled)], options)
    usual = [
        name
        for name in _found(columns, _INPUTS)[:1]
        if name != answer
        and len({as_text(row.get(name)) for row in rows if isinstance(row, Mapping)}) >= _VARIED
    ]
    others = [name for name in columns if name != answer and column_name(name) not in _NUMBERING]
    return answer, given or usual or others or columns


def for_one_prompt(
    rows: Sequence[Any], slots: Mapping[str, Slots], options: Options, *, needs_answers: bool
) -> tuple[str | None, list[str]]:
    """The answers' column, and those that the prompt is given: one for each of its slots, if it has any."""
    if len(slots) > 1:
        raise UsageError("With several prompts, give the function that uses them: run(prompts, example).")
    columns, [marks] = _columns(rows), (one.marks for one in slots.values())
    given = [_needed(columns, name, "inputs") for name in options.inputs]
    answer = _answer([name for name in columns if name not in given], options)
    if needs_answers and not answer:
        raise UsageError(
            f"The examples have no column 'answer' ({_listed(columns)}). Name the column with the right "
            "answers as `answer`, or give a `metric`."
        )
    others = [name for name in columns if name != answer]
    for slot, mark in marks.items():
        if answer and _found([answer], [slot]):
            raise UsageError(
                f"The slot {mark} would give the answer away. Remove it, or name that column in `inputs`."
            )
        if not _found(others, [slot]):
            raise UsageError(
                f"No column fills the slot {mark} ({_listed(columns)}). Mend its name, or drop its braces."
            )
    inputs = (
        _found(others, marks) or given or _found(others, ["input"]) or (others if len(others) == 1 else [])
    )
    if columns and not inputs:
        raise UsageError(
            f"It is not clear which column is the input ({_listed(columns)}). Name one or more as `inputs`, "
            "or put them in the prompt as {slots}."
        )
    for number, row in enumerate(rows, 1):
        for name in (*inputs, answer) if needs_answers else inputs:
            if not isinstance(row, Mapping) or as_text(row.get(name)).strip() in ("", "null", "NaN"):
                raise UsageError(f"Example {number} has no {name!r}. Fill it in, or leave the example out.")
    return answer, inputs


def _columns(rows: Sequence[Any]) -> list[str]:
    return [name for name in rows[0] if isinstance(name, str)] if isinstance(rows[0], Mapping) else []


def _answer(columns: Sequence[str], options: Options) -> str | None:
    return (
        _needed(columns, options.answer, "answer")
        if options.answer
        else next(iter(_found(columns, ANSWERS)), None)
    )


def _needed(columns: Sequence[str], name: str, setting: str) -> str:
    if not (found := _found(columns, [name])):
        raise UsageError(
            f"`{setting}` names {name!r}, and the examples have no such column ({_listed(columns)})."
        )
    return found[0]


def _found(columns: Sequence[str], names: Iterable[str]) -> list[str]:
    tidied = {column_name(column): column for column in columns}
    return [tidied[name] for name in map(column_name, names) if name in tidied]


def _listed(columns: Sequence[str]) -> str:
    return f"they have {', '.join(columns) or 'none'}"
