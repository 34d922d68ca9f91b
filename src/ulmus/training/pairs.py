"""Reading a file to train on: diffs, or prompts with their completions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ulmus.core.errors import UsageError
from ulmus.core.tables import Columns, column_name
from ulmus.edits.commits import TAG, departures, diff_prompt, hunks_of
from ulmus.training.parquet import has_columns, rows_of

_ADVICE = "Give the columns prompt and completion, or a Parquet file from `ulmus dataset diffs`."
_OF_DIFFS = Columns(("path", "before", "message", "diff"), _ADVICE)
_OF_PAIRS = Columns(("prompt", "completion"), _ADVICE, verbatim=True)
_SPLITS = {"": False, "train": False, "training": False} | dict.fromkeys(
    ("test", "validation", "valid", "val", "dev", "eval", "held_out"), True
)


@dataclass(frozen=True)
class TextPair:
    prompt: str
    completion: str
    cue: str = ""  # ends the prompt, and is scored too
    held_out: bool = False
    stressed: Sequence[int] = ()  # offsets in the completion that matter most


def holds_diffs(path: Path) -> bool:
    return has_columns(path, _OF_DIFFS)


def read_pairs(path: Path) -> Iterator[TextPair]:
    if holds_diffs(path):
        for row in rows_of(path, _OF_DIFFS, "split"):
            prompt = diff_prompt(row["path"], row["before"], row["message"]).removesuffix(TAG)
            hunks = " " + hunks_of(row["diff"])
            yield TextPair(prompt, hunks, TAG, is_held_out(row, path), departures(hunks))
    elif path.is_dir():
        raise UsageError(
            f"{path} is a folder. Make a data set of a run or a repository with `ulmus dataset diffs`."
        )
    else:
        for row in rows_of(path, _OF_PAIRS, "split"):
            yield TextPair(row["prompt"], row["completion"], held_out=is_held_out(row, path))


def is_held_out(row: dict[str, str], path: Path) -> bool:
    if (held_out := _SPLITS.get(column_name(row.get("split", "")))) is None:
        raise UsageError(f"{path} has a row whose split is {row['split']!r:.40}. Write train or test.")
    return held_out
