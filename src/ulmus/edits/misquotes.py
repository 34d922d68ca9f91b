"""Placing a SEARCH text that the model has quoted wrongly, where the mistake cannot change the child.

Comments may differ freely. Of the code, a few lines may differ, if the replacement neither repeats a wrong
line nor silently loses one that the quotation left out.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from ulmus.core.fences import PYTHON_ASIDE
from ulmus.edits import markers

_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_BEFORE_HASH = re.compile(rf"""(?:[^#"']++|{_STRING})*+(?=#)""")
_BEFORE_SLASHES = re.compile(rf"""(?:[^/"']++|/(?!/)|{_STRING})*+(?=//)""")
# Each matches the code before a comment. In other languages every line counts as code.
_CODE = {
    **dict.fromkeys(("python", "r", "julia"), _BEFORE_HASH),
    **dict.fromkeys(("c", "cpp", "cuda", "rust", "go", "java", "javascript", "typescript"), _BEFORE_SLASHES),
}
_RIGHT_PER_WRONG = 4  # lines that have to be quoted rightly, for each that is not
_MOST_WRONG = 4  # lines
_ALIKE = 0.8  # difflib's ratio, above which a wrong line is a slip in copying the true one
# Comparing takes quadratic time.
_MOST_LINES = 400
_MOST_PLACES = 8
_LONGEST_LINE = 400


class _Line(NamedTuple):
    code: str  # without its comment and indentation, so empty for a line of comment
    whole: str
    start: int
    end: int  # past its line end


class Place(NamedTuple):
    start: int
    end: int
    pairs: list[tuple[str, str]]  # the lines of code that agree, as quoted and as they are


def place(search: str, replacement: str, text: str, language: str) -> Place | None:
    """The one place that the search text can mean, if it is safe to put the replacement there."""
    quoted, lines = _lines(search, language), _lines(text, language, is_whole=True)
    sought = [line for line in quoted if line.code]
    rows = [row for row, line in enumerate(lines) if line.code]
    if not 2 <= len(sought) <= _MOST_LINES:
        return None
    wanted, codes = [line.code for line in sought], [lines[row].code for row in rows]
    if len(ranges := _ranges(wanted, codes)) > _MOST_PLACES:
        return None
    near = [(first, last) for first, last in ranges if _is_near(wanted, codes[first:last])]
    if len(near) != 1:
        return None
    [(first, last)] = near
    new = [line.code for line in _lines(replacement, language) if line.code]
    matcher = SequenceMatcher(None, wanted, codes[first:last], autojunk=False)
    if not _is_harmless(matcher, wanted, codes[first:last], new):
        return None
    pairs = [
        (sought[a + step].whole, lines[rows[first + b + step]].whole)
        for a, b, size in matcher.get_matching_blocks()
        for step in range(size)
    ]
    top = rows[first] - _comments_beside(quoted[: quoted.index(sought[0])][::-1], lines[: rows[first]][::-1])
    bottom = rows[last - 1]
    bottom += _comments_beside(quoted[quoted.index(sought[-1]) + 1 :], lines[bottom + 1 :])
    return Place(lines[top].start, lines[bottom].end, pairs)


def _ranges(wanted: Sequence[str], codes: Sequence[str]) -> list[tuple[int, int]]:
    """Those of about the right length that start and end with the right lines."""
    return [
        (first, last)
        for first, code in enumerate(codes)
        if code == wanted[0]
        for last in range(first + max(2, len(wanted) - _MOST_WRONG), first + len(wanted) + _MOST_WRONG + 1)
        if last <= len(codes) and codes[last - 1] == wanted[-1]
    ]


def _is_near(wanted: Sequence[str], found: Sequence[str]) -> bool:
    changes = SequenceMatcher(None, wanted, found, autojunk=False).get_opcodes()
    right = sum(b - a for kind, a, b, _, _ in changes if kind == "equal")
    wrong = sum(max(b - a, d - c) for kind, a, b, c, d in changes if kind != "equal")
    return wrong <= _MOST_WRONG and right >= _RIGHT_PER_WRONG * wrong


def _is_harmless(
    matcher: SequenceMatcher[str], wanted: Sequence[str], found: Sequence[str], new: Sequence[str]
) -> bool:
    for kind, a, b, c, d in matcher.get_opcodes():
        if kind == "equal":
            continue
        wrong, true = wanted[a:b], found[c:d]
        if any(line in new for line in wrong):  # it may be a slip, or the model may count on it
            return False
        unseen = [line for line in true if not any(_is_slip(other, line) for other in wrong)]
        if any(new.count(line) < found.count(line) for line in unseen):
            return False
    return True


def _is_slip(wrong: str, true: str) -> bool:
    return max(len(wrong), len(true)) < _LONGEST_LINE and SequenceMatcher(None, wrong, true).ratio() >= _ALIKE


def _comments_beside(quoted: Sequence[_Line], lines: Sequence[_Line]) -> int:
    """How many of the comments beyond the code belong to the place: at most as many as were quoted."""
    return next((n for n, line in enumerate(lines[: len(quoted)]) if line.code), min(len(quoted), len(lines)))


def _lines(text: str, language: str, *, is_whole: bool = False) -> list[_Line]:
    """Those that are not blank. In a whole program, what looks like a comment in a long string is not one."""
    asides = PYTHON_ASIDE.finditer(text) if is_whole and language == "python" else None
    comments = None if asides is None else {aside.start() for aside in asides if aside["comment"]}
    pattern, lines = _CODE.get(language), []
    for line in re.finditer(r"[^\n]+", text):
        code = pattern and pattern.match(line[0])
        is_cut = code and (comments is None or line.start() + code.end() in comments)
        kept = code[0] if code and is_cut and not _is_structure(line[0]) else line[0]
        if line[0].strip():
            lines.append(_Line(kept.strip(), line[0], line.start(), line.end() + 1))
    return lines


def _is_structure(line: str) -> bool:
    """A marker or a file's header, which are comments only to the compiler."""
    return bool(markers.count(line)) or line.startswith("##### FILE: ")
