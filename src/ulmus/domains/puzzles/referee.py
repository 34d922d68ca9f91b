"""Whether an answer solves a puzzle, and whether a puzzle is worth solving.

`sat` never runs in the process that ran `sol`, and gets plain data. So no answer can equal everything, and no
solution can change the puzzle.
"""

import ast
import contextlib
from typing import Any

from ulmus.core.errors import CandidateError
from ulmus.core.records import Status
from ulmus.domains.puzzles.puzzle import PRELUDE, Puzzle, has_kind, simplest
from ulmus.edits.python import Source
from ulmus.judges import context

_MOST_LITERALS = 50


def solves(answer: object, puzzle: Puzzle) -> bool:
    """Raises `CandidateError` for an answer of another type, or a puzzle that hangs or crashes."""
    if not has_kind(answer, puzzle.kind):
        raise CandidateError(f"sol() has to return exactly {puzzle.kind}, and returned {shown(answer)}")
    return _first_accepted([answer], puzzle) is not None


def attempt_solves(solution: str, puzzle: Puzzle) -> bool:
    try:
        with context.current().program(solution, PRELUDE) as program:
            answer = program.call("sol")
        return solves(answer, puzzle)
    except CandidateError:
        return False


def check_not_trivial(puzzle: Puzzle) -> None:
    """Neither the simplest values of its type may solve it, nor any value that is written out in it."""
    guesses = [*simplest(puzzle.kind), *_literals(puzzle)[:_MOST_LITERALS]]
    if (found := _first_accepted(guesses, puzzle)) is not None:
        raise CandidateError(f"the puzzle accepts the trivial answer {shown(guesses[found])}")


def shown(answer: object) -> str:
    try:
        text = repr(answer)
    except ValueError:  # Python will not write out an integer of thousands of digits
        return "a very long number"
    return text if len(text) <= 200 else f"{text[:200]}..."


def _first_accepted(answers: list[Any], puzzle: Puzzle) -> int | None:
    with context.current().program(puzzle.sat, PRELUDE) as program:
        for number, answer in enumerate(answers):
            try:
                if program.call("sat", answer) is True:
                    return number
            except CandidateError as error:
                if error.status != Status.ERROR:  # to raise is a puzzle's usual way to say no
                    raise
    return None


def _literals(puzzle: Puzzle) -> list[Any]:
    found = []
    for node in ast.walk(Source(puzzle.sat).tree):
        if isinstance(node, ast.Constant | ast.List | ast.UnaryOp):
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                found.append(ast.literal_eval(node))
    return [value for value in found if has_kind(value, puzzle.kind)]
