"""The captioned terrains that a terrain model learns from, as a file."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from random import Random

from ulmus.core.errors import UsageError, Warn, unknown
from ulmus.core.tables import Columns, read_rows
from ulmus.llm_poet.terrains import prompts
from ulmus.llm_poet.terrains.files import read_terrain
from ulmus.llm_poet.terrains.sketches import Sketch, sketches
from ulmus.llm_poet.terrains.stretches import draw, read
from ulmus.llm_poet.terrains.terrain import EMPTY, NARROWEST, SOFT, WIDEST, Cells
from ulmus.run.output_files import replacing

COUNT = 2400
_COLUMNS = Columns(
    ("file", "caption"),
    "Give a table with the columns file and caption.",
    {"file": ("path", "filename", "file_name"), "caption": ("description", "prompt")},
)


def _pair(sketch: Sketch) -> dict[str, object]:
    prompt, completion = prompts.example(sketch)
    split = "test" if sketch.held_out else "train"
    return {"prompt": prompt, "completion": completion, "rows": sketch.terrain.text, "split": split}


def _chat(sketch: Sketch) -> dict[str, object]:
    said = zip(("system", "user", "assistant"), (prompts.DRAWING, *prompts.example(sketch)), strict=True)
    return {"messages": [{"role": role, "content": text.strip()} for role, text in said]}


_FORMATS = {"pairs": _pair, "chat": _chat}


def write_set(
    to: Path,
    format: str = "pairs",
    count: int = COUNT,
    seed: int = 0,
    own: Iterable[Sketch] = (),
    *,
    tests: int | None = None,
) -> int:
    """Write captioned terrains, and give the number of rows. A chat leaves out what is held out.

    Of the held-out rows, only the first `tests` are kept, if that is given.
    """
    if (format := format.strip().lower()) not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    if to.suffix.lower() != ".jsonl":
        raise UsageError(f"The set is in JSON Lines, so {to} should end in .jsonl.")
    made = (one for one in sketches(Random(seed)) if format == "pairs" or not one.held_out)
    if not (rows := [*own, *islice(made, count)]):
        raise UsageError("The set would be empty. Raise --count, or give a table of your own terrains.")
    if tests is not None:
        rows = [row for row in rows if not row.held_out] + [row for row in rows if row.held_out][:tests]
    with replacing(to) as file:
        file.writelines(json.dumps(_FORMATS[format](row)).encode() + b"\n" for row in rows)
    return len(rows)


def captioned(table: Path, warn: Warn) -> Iterator[Sketch]:
    """Read a user's table of terrains and captions. Its paths are relative to the table's folder."""
    for row in read_rows(table, _COLUMNS):
        given = read_terrain(path := table.parent / Path(row["file"]).expanduser())
        if not NARROWEST <= (width := len(given.cells)) <= WIDEST:
            raise UsageError(f"{path} is {width} voxels wide. A terrain has from {NARROWEST} to {WIDEST}.")
        terrain, repairs = read(given.text, width)
        if repairs:
            warn(f"{path} is repaired: {prompts.repairs_text(repairs)}.")
        sketch = Sketch(prompts.checked(row["caption"], f"The caption of {path}"), terrain)
        if lost := sum(map(_loses, terrain.cells, draw(sketch.stretches, width).cells)):
            warn(
                f"In {lost} columns of {path}, something above the lowest surface is lost. A model learns "
                "that surface as the ground, and what is next above it as a hard roof."
            )
        yield sketch


def _loses(before: Cells, after: Cells) -> bool:
    runs = [len("".join(column).replace(EMPTY, " ").split()) for column in (before, after)]
    return runs[0] > runs[1] or (SOFT in before and SOFT not in after)
