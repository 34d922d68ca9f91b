"""Requests for solutions, and for changed puzzles (OpenELM's Appendix F)."""

import ast
import re
from random import Random

from ulmus.core.errors import unparsed
from ulmus.core.fences import fenced
from ulmus.core.model import Reply, Request, Slot
from ulmus.core.operator import Asking
from ulmus.core.records import Individual
from ulmus.domains.puzzles import own
from ulmus.domains.puzzles.puzzle import Puzzle, split_pair
from ulmus.edits.answers import child_in
from ulmus.edits.python import Source, function_in
from ulmus.operators.prompts import room_for, to_mend

_CHANGED = "# The puzzle, changed\n"
_VALUES = {int: r"[1-9]\d{0,3}", float: r"\d{1,3}\.\d{1,3}", str: r'"[\w ]{2,20}"'}
# How a new condition may begin, by the type of the answer. The underscore stands for its name.
_OPENINGS = {
    "int": ("_ ", "len(str(_)) ", "len(set(str(_))) "),
    "float": ("_ ", "abs(_) "),
    "str": ("len(_) ", "_[0] ", "_[-1] ", "len(set(_)) "),
    "List[int]": ("len(_) ", "sum(_) ", "max(_) ", "min(_) ", "_[0] ", "_[-1] "),
    "List[str]": ("len(_) ", "len(_[0]) ", "len(_[-1]) ", "len(set(_)) "),
}
_OPPOSITES = {"==": "!=", "!=": "==", "<=": ">", ">=": "<", "<": ">=", ">": "<="}
_COMPARISON = re.compile("|".join(_OPPOSITES))
_OF_A_NUMBER = rf"(?:% [2-9] [=!]= [01]|(?:{_COMPARISON.pattern}) (?:0|[1-9]\d{{0,3}}))"
_OF_A_LETTER = r'[=!]= "[A-Za-z0-9]"'


def for_solution(puzzle: Puzzle, *, chat: bool, old: str = "", wish: str = "") -> Request:
    """Asks for one from nothing, or as a mended version of an old one, after other solved puzzles."""
    if chat:
        prompt = (
            f"{fenced(puzzle.sat, 'python')}\n\nWrite a function that returns an answer for which sat() is "
            f"True. Reply with one fenced block that starts like this:\n\n{fenced(puzzle.header, 'python')}"
        )
        return Request(prompt, chat=True, max_tokens=4096)
    mend = " ".join((wish or "solve the puzzle in another way").split())
    between = to_mend(old.strip(), mend) if old else ""
    examples = "".join(f"{other.pair()}\n\n" for other in own.PUZZLES if other.sat != puzzle.sat)
    return Request(
        f"{puzzle.sat}\n\n\n{between}{puzzle.header}",
        examples,
        max_tokens=room_for(old) - 80,
        temperature=0.9,
        stop=(r"\n\S",),
        ends=("\ndef ", "\nassert ", "\n#", "\nprint"),
    )


def solution_in(reply: Reply, puzzle: Puzzle, *, chat: bool) -> str:
    return child_in(reply, "\n", "python") if chat else function_in(puzzle.header, reply) + "\n"


def changed_pair(parent: Individual, wish: str) -> Asking[str]:
    """The paper's mutation: after a pair and its change, the parent and the start of its own."""
    opening = "def sat("

    request = Request(
        f"# A puzzle\n{parent.genome.strip()}\n\n\n{_CHANGED}{f'# {wish}{chr(10)}' * bool(wish)}{opening}",
        _change(),
        stop=(r"\n(?!def sol)[^\sd]|\ndef sat",),
        ends=("\n#", "\ndef sat", "\nassert "),
        max_tokens=room_for(parent.genome),
        temperature=0.9,
        top_p=0.98,
    )
    reply = yield request
    return function_in(opening, reply) + "\n"


def condition(parent: Individual, rng: Random) -> Asking[list[str]]:
    """One more condition on the answer, as in Listing 7. If the solution fails it, its opposite is tried."""
    source = Source(parent.genome)
    sat = next(function for function in reversed(source.functions()) if function.name == "sat")
    if not isinstance(last := sat.body[-1], ast.Return) or last.value is None:
        raise unparsed("sat() does not end by returning a condition")
    start, end, name = (
        source.start(last.value),
        source.end(last.value),
        [*sat.args.posonlyargs, *sat.args.args][0].arg,
    )
    old = source.text[start:end]
    binds_less = isinstance(last.value, ast.IfExp) or isinstance(getattr(last.value, "op", None), ast.Or)
    before = f"{source.text[:start]}{f'({old})' if binds_less else old} and "
    kind = split_pair(parent.genome).kind
    openings = _OPENINGS.get(kind, ("len(_) ",))
    opening = rng.choice(openings).replace("_", name)

    known = parent.data.get("answer") if isinstance(parent.data, dict) else None
    answer = f"# The answer is {name} = {known}\n" if known else ""
    request = Request(
        f"# A puzzle\n{parent.genome.strip()}\n\n\n{_CHANGED}{answer}{before}",
        _change(),
        form=(opening, Slot(_OF_A_LETTER if kind == "str" and "[" in opening else _OF_A_NUMBER), "\n"),
        max_tokens=40,
    )
    reply = yield request
    if not reply.text.endswith("\n"):
        raise unparsed("the reply has no whole line")
    opposite = _COMPARISON.sub(lambda found: _OPPOSITES[found[0]], reply.text, count=1)
    return [before + text.strip() + source.text[end:] for text in (reply.text, opposite)]


def instance(parent: Individual, rng: Random) -> Asking[str]:
    """A new value for a parameter, in the puzzle and in the solution alike."""
    source = Source(parent.genome)
    places: dict[str, list[ast.expr]] = {}
    for function in source.functions():
        for argument, value in zip(function.args.args[::-1], function.args.defaults[::-1], strict=False):
            if function.name in ("sat", "sol") and type(getattr(value, "value", None)) in _VALUES:
                places.setdefault(argument.arg, []).append(value)
    if not places:
        raise unparsed("the puzzle has no number or text as a parameter")
    values = places[rng.choice(list(places))]
    start, old = source.start(values[0]), source.text[source.start(values[0]) : source.end(values[0])]
    pattern = rf"{_VALUES[type(ast.literal_eval(values[0]))]}(?<!\A{re.escape(old)})"

    form = source.text[start - 1], Slot(pattern), Slot("[,)]")
    reply = yield Request(source.text[: start - 1], _change(), form=form, max_tokens=30, temperature=1.2)
    new = re.match(_VALUES[type(ast.literal_eval(values[0]))], reply.text[1:].strip())
    if not new:
        raise unparsed("the reply has no new value")
    text = source.text
    for value in reversed(values):
        text = text[: source.start(value)] + new[0] + text[source.end(value) :]
    return text


def _change() -> str:
    return f"# A puzzle\n{own.CHANGE[0]}\n\n{_CHANGED}{own.CHANGE[1]}\n\n"
