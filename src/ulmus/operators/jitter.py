"""The simplest control: one number moves by about its own size."""

import ast
import math
import re
from random import Random

from ulmus.core.errors import unparsed
from ulmus.core.operator import Brief, Parents
from ulmus.edits.frozen import is_open
from ulmus.edits.python import Source

_NUMBER = re.compile(r"(?<![\w.])-?\d{1,18}(\.\d+)?([eE][-+]?\d{1,3})?(?!\w)")


def jitter(parents: Parents, brief: Brief, rng: Random) -> str:
    text = parents[0].genome
    numbers = _in_python(text) if brief.language == "python" else _in_text(text)
    numbers = [
        (start, end, value)
        for start, end, value in numbers
        if abs(value) < 1e100 and is_open(text, start, end)
    ]
    if not numbers:
        raise unparsed("there is no number to change")
    start, end, value = rng.choice(numbers)
    if isinstance(value, int):
        step = rng.gauss(0, max(abs(value), 2))
        moved = str(value + (round(step) or int(math.copysign(1, step))))
    else:
        moved = repr(float(f"{rng.gauss(value, abs(value) or 1):.4g}"))
    return text[:start] + moved + text[end:]


def _in_python(text: str) -> list[tuple[int, int, float]]:
    source = Source(text)
    by_end: dict[int, tuple[int, int, float]] = {}
    for node in ast.walk(source.tree):  # a sign is met before its number
        signed = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
        number = node.operand if isinstance(node, ast.UnaryOp) and signed else node
        if (
            isinstance(node, ast.expr)
            and isinstance(number, ast.Constant)
            and type(number.value) in (int, float)
        ):
            by_end.setdefault(
                source.end(number), (source.start(node), source.end(node), ast.literal_eval(node))
            )
    return list(by_end.values())


def _in_text(text: str) -> list[tuple[int, int, float]]:
    return [
        (*match.span(), float(match[0]) if match[1] or match[2] else int(match[0]))
        for match in _NUMBER.finditer(text)
    ]
