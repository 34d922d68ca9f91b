"""Python Programming Puzzles (Schuster et al. 2021): `sat` checks an answer, and `sol` finds one."""

import ast
import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.files import read_list
from ulmus.edits.python import Source

# Some puzzles have numbers of more digits than Python converts by default.
PRELUDE = "from typing import Dict, List, Set, Tuple\n__import__('sys').set_int_max_str_digits(0)\n"

_KIND = re.compile(r"^def sat\(\s*\w+\s*:\s*((?:[Ll]ist\[){0,8})(int|float|str|bool)\]*\s*[,)]", re.MULTILINE)
_SIMPLEST: dict[str, list[Any]] = {
    "int": [0, 1, -1, 2],
    "float": [0.0, 1.0, -1.0],
    "str": ["", "a", " "],
    "bool": [False, True],
}


@dataclass(frozen=True)
class Puzzle:
    name: str
    sat: str
    kind: str  # of the answer, such as List[int]
    header: str  # of `sol`, with its docstring
    bodies: tuple[str, ...]

    def solutions(self) -> list[str]:
        return [f"{self.header}\n{body.rstrip()}\n" for body in self.bodies]

    def pair(self) -> str:
        return f"{self.sat}\n\n\n{self.solutions()[0]}"

    def record(self) -> dict[str, Any]:
        header, _, docstring = self.header.partition("\n")
        fields = self.name, self.sat, self.kind, header, docstring, list(self.bodies)
        return dict(
            zip(("name", "sat", "ans_type", "sol_header", "sol_docstring", "sol_bodies"), fields, strict=True)
        )


def has_kind(answer: object, kind: str) -> bool:
    """Exactly: a bool is no int, and a tuple is no list."""
    if kind.startswith("List["):
        return type(answer) is list and all(has_kind(item, kind[5:-1]) for item in answer)
    return type(answer).__name__ == kind


def simplest(kind: str) -> list[Any]:
    if not kind.startswith("List["):
        return _SIMPLEST[kind]
    return [[], *([item] for item in simplest(kind[5:-1]))]


def split_pair(text: str, name: str = "") -> Puzzle:
    """The puzzle is the text without `sol`, and without any statement outside `sat` that names it."""
    source = Source(text)
    functions = {function.name: function for function in source.functions()}
    if "sat" not in functions or "sol" not in functions:
        raise CandidateError("a pair has to define both sat() and sol()")
    sat, sol = functions["sat"], functions["sol"]
    kept = [
        text[source.start(node) : source.end(node)]
        for node in source.tree.body
        if node is sat or (node is not sol and not _names(node, "sol"))
    ]
    opening = sol.body[0] if ast.get_docstring(sol) and sol.body[1:] else None
    first = sol.body[bool(opening)]
    header = f"def sol({ast.unparse(sol.args)}):"
    header += f"\n    {text[source.start(opening) : source.end(opening)]}" if opening else ""
    body = (source.indent(first) or "    ") + text[source.start(first) : source.end(sol)]
    return Puzzle(name, "\n\n\n".join(kept), _kind_of(ast.unparse(sat)), header, (body,))


def _names(node: ast.AST, name: str) -> bool:
    return any(isinstance(inner, ast.Name) and inner.id == name for inner in ast.walk(node))


def _kind_of(sat: str) -> str:
    if not (found := _KIND.search(sat)):
        raise CandidateError(
            "it needs a sat() whose first argument is an int, float, str, bool or a List of them"
        )
    depth = found[1].count("[")
    return "List[" * depth + found[2] + "]" * depth


def read_puzzles(path: Path) -> list[Puzzle]:
    puzzles = []
    for number, record in enumerate(read_list(path, "puzzles")):
        try:
            puzzles.append(_puzzle(record, number))
        except CandidateError as error:
            raise UsageError(f"Puzzle {number} of {path} cannot be read: {error}.") from None
    return puzzles


def _puzzle(record: Any, number: int) -> Puzzle:
    fields = {key.strip().lower(): value for key, value in record.items()} if isinstance(record, dict) else {}
    bodies = fields.get("sol_bodies") or []
    texts = [fields.get("sat"), fields.get("sol_header") or "def sol():", fields.get("sol_docstring") or ""]
    if not isinstance(bodies, list) or not all(isinstance(text, str) for text in (*texts, *bodies)):
        raise CandidateError('it needs the text "sat", and its "sol_bodies" are a list of texts')
    sat, header, docstring, *bodies = (str(text).replace("\r\n", "\n").rstrip() for text in (*texts, *bodies))
    name = str(fields.get("name") or number).strip()
    return Puzzle(name, sat, _kind_of(sat), f"{header}\n{docstring}".rstrip(), tuple(bodies))


def pick(puzzles: Sequence[Puzzle], wanted: str) -> Puzzle:
    """By name, with or without the ":0" of the first instance, or by its place from 0."""
    names = [puzzle.name.lower() for puzzle in puzzles]
    for name in (wanted.strip().lower(), f"{wanted.strip().lower()}:0"):
        if name in names:
            return puzzles[names.index(name)]
    if wanted.isdecimal() and int(wanted) < len(puzzles):
        return puzzles[int(wanted)]
    near = difflib.get_close_matches(wanted, [puzzle.name for puzzle in puzzles], n=1)
    raise UsageError(
        f"There is no puzzle {wanted!r}. Give a name, such as {(near or [puzzles[0].name])[0]}, or a place "
        f"from 0 to {len(puzzles) - 1}."
    )
