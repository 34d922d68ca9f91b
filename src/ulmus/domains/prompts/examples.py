"""The examples of a prompt's task, and keeping some of them out of the search."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from ulmus.core.errors import UsageError
from ulmus.core.tables import Columns, read_rows
from ulmus.domains.images import programs
from ulmus.run.log import Log

Example = dict[str, str]

_MOST_HELD_OUT, _MOST_SHOWN = 200, 200
# From the lightest to the heaviest. Only those that stand well apart are paired.
_ANIMALS = (
    "ant, bee, cricket, goldfish, sparrow, rat, squirrel, crow, duck, rabbit, cat, fox, beaver, wolf, sheep, "
    "pig, lion, zebra, horse, camel, giraffe, elephant, whale"
)
_APART = 4


@dataclass(frozen=True)
class Split:
    scored: Sequence[Example]  # give the fitness
    shown: Sequence[Example]  # to the model that writes prompts
    held_out: Sequence[Example]


def larger_animal() -> list[Example]:
    rng = Random(0)
    pairs = itertools.combinations(enumerate(_ANIMALS.split(", ")), 2)
    return [
        {"input": ", ".join(rng.sample([small, large], 2)), "output": large}
        for (light, small), (heavy, large) in pairs
        if heavy - light >= _APART
    ]


def image_repairs() -> list[Example]:
    """Programs that draw the wrong picture, each with the rest of a function that draws the disc."""
    rng, paint = Random(0), "pic[np.hypot(x - {}, y - {}) <= {}] = ({}, {}, {})".format
    right = programs.program(32, paint(16, 16, 10, 255, 255, 0)).partition("3))\n")[2].rstrip()
    wrong = (paint(*rng.sample(range(4, 28), 3), *rng.choices((0, 128, 255), k=3)) for _ in range(12))
    return [{"old_program": programs.program(32, line).strip(), "program": right} for line in wrong]


def read(path: Path, columns: Sequence[str]) -> list[Example]:
    """From a table, or from a run's folder: there each child that entered the map is its parent's output."""
    if not path.is_dir():
        advice = "Name the template's slots after the columns, and give the answers' column as `answer`."
        return read_rows(path, Columns(columns, advice))
    if lacking := set(columns) - {"input", "output"}:
        raise UsageError(f"The edits of a run have the columns input and output, and no {min(lacking)!r}.")
    with Log(path) as log:
        rows = [
            {"input": parent.genome.strip(), "output": child.genome.strip()}
            for child in log.individuals(len(log), entrants=True)
            if child.parents and (parent := log.individual(child.parents[0])).genome != child.genome
        ]
    if not rows:
        raise UsageError(
            f"The run in {path} has no child that entered its map, so it has no edits to learn from."
        )
    return rows


def split(
    rows: Sequence[Example], test: Sequence[Example] | None, inputs: Sequence[str], share: float, sample: int
) -> Split:
    """The same for every seed of a run, so that runs compare. No input stands on both sides."""

    def key(row: Example) -> tuple[str, ...]:
        return tuple(row[name].casefold() for name in inputs)

    keys = list(dict.fromkeys(map(key, rows)))
    Random(0).shuffle(keys)
    if test is None:
        count = min(_MOST_HELD_OUT, max(share > 0, round(share * len(keys))))
        kept_out = set(keys[:count])
        test = list({key(row): row for row in rows if key(row) in kept_out}.values())
    kept_out = set(map(key, test))
    rest = [row for row in rows if key(row) not in kept_out]
    if not rest:
        raise UsageError(
            "No example is left once those that are held out are taken. Give more, or hold_out: 0."
        )
    rest = Random(0).sample(rest, min(len(rest), sample + _MOST_SHOWN))
    return Split(rest[:sample], rest[sample:] or rest, test)
