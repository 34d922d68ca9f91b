"""Making bugs: a short function from real code, with one thing wrong in it."""

import ast
import itertools
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

from ulmus.core.errors import CandidateError
from ulmus.edits.commits import FIX, IMPROVE, RETUNE
from ulmus.edits.python import Source, parse

_LINES = range(3, 26)
_MAX_LENGTH = 800  # characters, so that a function and its diff take a few hundred tokens
_FAMILIES = (
    ("+", "-", "*", "/", "%", "//"),
    ("==", "!=", "<", "<=", ">", ">="),
    ("is", "is not"),
    ("in", "not in"),
    ("and", "or"),
)
_OTHERS = {one: [other for other in family if other != one] for family in _FAMILIES for one in family}

_Edit = tuple[int, int, str]  # the text from one offset to another, and what takes its place


@dataclass(frozen=True)
class Bug:
    kind: str
    before: str  # with the bug
    after: str
    path: str = "program.py"
    message: str = FIX


def _wrong_operators(source: Source, rng: Random) -> Iterator[_Edit]:
    for node in ast.walk(source.tree):
        match node:
            case ast.BinOp(a, _, b) | ast.Compare(a, _, [b, *_]) | ast.BoolOp(_, [a, b, *_]):
                start = source.end(a)
                found = re.fullmatch(r"[\s)]*(.*?)[\s(]*", source.text[start : source.start(b)])
                if found and found[1] in _OTHERS:
                    yield start + found.start(1), start + found.end(1), rng.choice(_OTHERS[found[1]])


def _wrong_variables(source: Source, rng: Random) -> Iterator[_Edit]:
    names = [node for node in ast.walk(source.tree) if isinstance(node, ast.Name)]
    local = {node.arg for node in ast.walk(source.tree) if isinstance(node, ast.arg)}
    local |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    for node in names:
        if isinstance(node.ctx, ast.Load) and node.id in local and len(local) > 1:
            yield source.start(node), source.end(node), rng.choice(sorted(local - {node.id}))


def _wrong_numbers(source: Source, rng: Random) -> Iterator[_Edit]:
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float) and node.value < 1e9:
            if isinstance(node.value, float):
                wrong = f"{rng.uniform(0, 2 * node.value + 1):.1f}"
            else:
                wrong = str(rng.randint(0, 2 * node.value + 9))
            yield from [(source.start(node), source.end(node), wrong)] * (not isinstance(node.value, bool))


def _missing_lines(source: Source, rng: Random) -> Iterator[_Edit]:
    for node in ast.walk(source.tree):
        match node:
            case ast.Assign() | ast.AugAssign() | ast.Expr(ast.Call()) if node.lineno == node.end_lineno:
                start = source.start(node)
                yield source.text.rfind("\n", 0, start), source.text.index("\n", start), ""


# Each with the message of its fix.
_KINDS: dict[str, tuple[Callable[[Source, Random], Iterator[_Edit]], str]] = {
    "bin-op": (_wrong_operators, FIX),
    "var-misuse": (_wrong_variables, FIX),
    "number": (_wrong_numbers, RETUNE),
    "missing-line": (_missing_lines, IMPROVE),
}
KINDS = tuple(_KINDS)
GITHUB_KINDS = ("bin-op", "var-misuse")


def make_bugs(
    paths: Sequence[str], read: Callable[[str], str], count: int, kinds: Sequence[str], rng: Random
) -> Iterator[Bug]:
    """Up to `count`, each in a function of its own, spread over the files and the kinds."""
    made = dict.fromkeys(kinds, 0)
    used: set[str] = set()
    each = max(2, math.ceil(8 * count / max(1, len(paths))))

    def in_file(path: str) -> Iterator[Bug]:
        functions = list(_functions(read(path)))
        for function in rng.sample(functions, len(functions)):
            if function not in used and (
                bug := _spoil(function, path, sorted(made, key=made.__getitem__), rng)
            ):
                used.add(function)
                made[bug.kind] += 1
                yield bug

    files = [in_file(path) for path in rng.sample(sorted(paths), len(paths))]
    first = (bug for file in files for bug in itertools.islice(file, each))
    return itertools.islice(itertools.chain(first, *files), count)


def _functions(text: str) -> Iterator[str]:
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    for node in ast.walk(parse("\n".join(lines)) or ast.Pass()):
        if (
            isinstance(node, ast.FunctionDef)
            and len(own := lines[node.lineno - 1 : node.end_lineno]) in _LINES
        ):
            function = textwrap.dedent("\n".join([*own, ""]))
            yield from [function] * (len(function) <= _MAX_LENGTH)


def _spoil(function: str, path: str, kinds: Sequence[str], rng: Random) -> Bug | None:
    """With a bug of the first kind that it has a place for."""
    try:
        source = Source(function)
    except CandidateError:  # a string in it begins at the margin
        return None
    for kind in kinds:
        find, message = _KINDS[kind]
        edits = list(find(source, rng))
        for start, end, text in rng.sample(edits, len(edits)):
            spoilt = function[:start] + text + function[end:]
            if start > 0 and (tree := parse(spoilt)) and ast.dump(tree) != ast.dump(source.tree):
                return Bug(kind, spoilt, function, path, message)
    return None
