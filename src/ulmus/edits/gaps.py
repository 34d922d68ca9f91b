"""Places in a line where a model can take over, so that the line keeps its opening and its end."""

import io
import re
import tokenize
from dataclasses import dataclass
from itertools import accumulate

_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")
_LEADS_TO_A_VALUE = re.compile(r"[(\[{,]|[-+*/%<>=!]+|return|if|elif|while|in")
_VALUE = re.compile(r"(?:(?<![=!<>])=(?![=>])|<-|\breturn\b) *([^\s;{][^;{]*?)[ ,]*(?:;|$)")
_DECLARATIONS = ("def", "async", "class", "import", "from", "@", "global", "nonlocal")
_LITERALS = (tokenize.NUMBER, tokenize.STRING)
_LAYOUT = (
    tokenize.NL,
    tokenize.NEWLINE,
    tokenize.INDENT,
    tokenize.DEDENT,
    tokenize.COMMENT,
    tokenize.ENDMARKER,
)


@dataclass(frozen=True)
class Gap:
    """Columns `start` to `end` of a line. `holds_a_literal` if there is a number or a string in it."""

    start: int
    end: int
    holds_a_literal: bool = False


def python_gaps(text: str) -> dict[int, list[Gap]]:
    """By line, from 0: each gap runs from a value to the bracket around it, or to the line's end."""
    lines: dict[int, list[tokenize.TokenInfo]] = {}
    try:
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type not in _LAYOUT and token.start[0] == token.end[0]:
                lines.setdefault(token.start[0] - 1, []).append(token)
    except (tokenize.TokenError, SyntaxError):
        return {}
    gaps = {row: _gaps(tokens) for row, tokens in lines.items() if tokens[0].string not in _DECLARATIONS}
    return {row: found for row, found in gaps.items() if found}


def _gaps(tokens: list[tokenize.TokenInfo]) -> list[Gap]:
    if tokens[-1].string in (":", ","):
        tokens = tokens[:-1]
    # How many brackets are open before each token, and how many literals have passed.
    depths = list(
        accumulate(((one.string in _OPENERS) - (one.string in _CLOSERS) for one in tokens), initial=0)
    )
    literals = list(accumulate((token.type in _LITERALS for token in tokens), initial=0))
    stops, gaps = _stops(depths), []
    for first in range(1, len(tokens)):
        lead = tokens[first - 1].string
        is_sign = lead == "-" and first > 1 and _LEADS_TO_A_VALUE.fullmatch(tokens[first - 2].string)
        follows_a_key = lead == ":" and first > 1 and tokens[first - 2].type in _LITERALS
        if not (follows_a_key or _LEADS_TO_A_VALUE.fullmatch(lead)) or is_sign:
            continue
        if (stop := stops[first]) > first and (stop < len(tokens) or depths[-1] <= depths[first]):
            gaps.append(
                Gap(tokens[first].start[1], tokens[stop - 1].end[1], literals[stop] > literals[first])
            )
    return gaps


def _stops(depths: list[int]) -> list[int]:
    """For each token, where the bracket around it closes, or else the number of tokens."""
    stops = [len(depths) - 1] * len(depths)
    waiting: list[int] = []
    for at, depth in enumerate(depths):
        while waiting and depths[waiting[-1]] > depth:
            stops[waiting.pop()] = at - 1
        waiting.append(at)
    return stops


def code_gaps(text: str) -> dict[int, list[Gap]]:
    """For a language that there is no parser for: the value that a line assigns or returns."""
    values = {row: _VALUE.search(line) for row, line in enumerate(text.split("\n")) if len(line) < 500}
    return {
        row: [Gap(*value.span(1), holds_a_literal=any(map(str.isdigit, value[1])))]
        for row, value in values.items()
        if value
    }


def text_gaps(text: str) -> dict[int, list[Gap]]:
    """By line, from 0: each gap runs from the start of a word to the end of its sentence."""
    gaps: dict[int, list[Gap]] = {}
    for row, line in enumerate(text.split("\n")):
        for sentence in re.finditer(r"[^\s.!?][^.!?]*", line):
            for word in re.finditer(r"\S+", sentence[0]):
                gaps.setdefault(row, []).append(Gap(sentence.start() + word.start(), sentence.end()))
    return gaps
