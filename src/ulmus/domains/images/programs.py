"""The seeds, the paper's prompt for mutation, and edits that a small model can make."""

import ast
import re
from random import Random

from ulmus.core.errors import unparsed
from ulmus.core.operator import Template
from ulmus.core.records import Individual
from ulmus.edits.python import Source
from ulmus.operators.prompts import to_mend

Parts = tuple[str | tuple[str, ...], ...]

IMPORTS = "import math\nimport numpy as np\n"
BUGFIX = "the code below has bugs"

_LEVELS = tuple(map(str, range(256)))
_COLOUR = (" = (", _LEVELS, ", ", _LEVELS, ", ", _LEVELS, ")")
_PAINT = re.compile(r"(\w+\[.*\]) = \(\d+, \d+, \d+\)")
_MOST_SHAPES = 40


def program(size: int, *statements: str) -> str:
    lines = [f"pic = np.zeros(({size}, {size}, 3))", f"y, x = np.indices(({size}, {size}))", *statements]
    return f"{IMPORTS}\n\ndef draw():\n" + "".join(f"    {line}\n" for line in [*lines, "return pic"])


def seeds(size: int) -> tuple[str, ...]:
    """Black, a blue box in a corner, and a small red disc in another."""
    quarter = size // 4
    return (
        program(size),
        program(size, f"pic[0:{quarter}, 0:{quarter}] = (0, 0, 200)"),
        program(size, f"pic[np.hypot(x - {3 * quarter}, y - {quarter}) <= {size // 8}] = (200, 0, 0)"),
    )


def repair_prompt(old: str, bugfix: str, docstring: str, size: int) -> tuple[str, str]:
    """As in the paper's Listings 2 and 4: the old program, and the opening of the new function."""
    return (
        to_mend(old, bugfix),
        f'def draw():\n    """{docstring}"""\n    pic = np.zeros(({size}, {size}, 3))',
    )


def template(parent: Individual, rng: Random, size: int) -> Template:
    """Paint another shape, or give a shape another place or another colour."""
    source = Source(parent.genome)
    bodies = [function.body for function in source.functions() if function.name == "draw"]
    match bodies:
        case [*_, [*statements, ast.Return(ast.Name(canvas)) as end]]:
            spans = [(source.start(statement), source.end(statement)) for statement in statements]
        case _:
            raise unparsed("draw() does not end by returning a variable")
    painted = [found for span in spans if (found := _PAINT.fullmatch(source.text, *span))]
    grid = f"y, x = np.indices(({size}, {size}))"
    has_grid = grid in source.text
    if painted and (rng.random() < 0.6 or len(painted) >= _MOST_SHAPES):
        paint = rng.choice(painted)
        if rng.random() < 0.5:
            return Template(source.text[: paint.end(1)], _COLOUR, source.text[paint.end() :])
        shape = _shape(canvas, size, is_disc="hypot" in paint[1] and has_grid)
        return Template(source.text[: paint.start()], shape, source.text[paint.end(1) :])
    at, line_break = source.start(end), "\n" + source.indent(end)
    before = source.text[:at] + ("" if has_grid else grid + line_break)
    shape = _shape(canvas, size, is_disc=rng.random() < 0.5)
    return Template(before, (*shape, *_COLOUR), line_break + source.text[at:])


def _shape(canvas: str, size: int, *, is_disc: bool) -> Parts:
    place = tuple(map(str, range(size + 1)))
    if is_disc:
        return f"{canvas}[np.hypot(x - ", place, ", y - ", place, ") <= ", place[1:], "]"
    return f"{canvas}[", place, ":", place, ", ", place, ":", place, "]"
