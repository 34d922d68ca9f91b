"""Edits as a unified diff of one file. Models miscount, so a hunk is placed by its lines, not its numbers."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise, takewhile

from ulmus.core.errors import CandidateError, unparsed

_HEADER = re.compile(r"^(?:<DFF> *)?@@(?![^\s@-]) *(?:-(\d{1,18}))?.*", re.MULTILINE)
# Within a line, the diff models' tokens may be the file's own text.
_END = re.compile(r"^(?:<\|endoftext\|>|<NME>)|<\|endoftext\|>\Z", re.MULTILINE)
_CHANGE = re.compile(r"\+|-(?! \S|-+\s*$)")  # but not a bullet or a rule in prose
_BLANK = ("", "\r")
_NUMBERS = re.compile(r"@@ -(\d{1,18})(?:,(\d{1,18}))? \+(\d{1,18})(?:,(\d{1,18}))? @@")
_MAX_HUNKS = 200


class _Index:
    """Finds a run of whole lines in linear time, however much the lines repeat."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._text = "\n".join(["", *lines, ""])
        self._starts = list(accumulate((len(line) + 1 for line in lines), initial=0))

    def row_of(self, lines: Sequence[str], floor: int, named: int) -> int | None:
        sought = "\n".join(["", *lines, ""])
        if floor <= named < len(self._starts) and self._text.startswith(sought, self._starts[named]):
            return named
        if (start := self._text.find(sought, self._starts[floor])) < 0:
            return None
        if self._text.find(sought, start + 1) >= 0:
            raise unparsed(f"the lines match several places, so more context is needed: {_opening(lines)}")
        return bisect_left(self._starts, start)


def has_hunks(text: str) -> bool:
    return bool(_HEADER.search(text))


def apply(diff: str, text: str) -> str:
    """All hunks apply, or none does. Raises `CandidateError` with a reason that the model can act on."""
    lines = text.removesuffix("\n").split("\n") if text else []
    exact, loose = _Index(lines), _Index([line.rstrip() for line in lines])
    ended = text.endswith("\n") or not text
    child: list[str] = []
    row = 0
    for number, (named, body) in enumerate(_hunks(diff, crlf="\r\n" in text), 1):
        try:
            if not (hunk := _marked_lines(body)):
                continue
            if any(line[0] in " -" for line in hunk):
                start, hunk = _locate(hunk, exact, loose, row, named - 1)
            elif not row <= (start := named if lines else 0) <= len(lines):
                raise unparsed("the header names no place for the new lines: add lines of context")
        except CandidateError as error:
            raise unparsed(f"in hunk {number}, {error}") from None
        child += lines[row:start]
        row = start
        for line in hunk:
            if line[0] == "+":
                child.append(line[1:])
            elif line[0] in " -":
                child += [lines[row]] if line[0] == " " else []
                row += 1
        unended = {above[0] for above, line in pairwise(hunk) if line[0] == "\\"}
        if unended and row == len(lines):
            ended = unended == {"-"}
    child += lines[row:]
    result = "\n".join([*child, ""] if ended else child)
    if result == text:
        raise unparsed("the diff changes nothing")
    return result


def right_headers(diff: str, text: str) -> list[bool]:
    """For each hunk, whether its old lines stand where its header says, and all four numbers fit them."""
    lines, diff = text.split("\n"), diff.lstrip()
    verdicts, growth = [], 0
    for header in _HEADER.finditer(diff):
        body = list(takewhile(lambda line: line[:1] in " +-\\", diff[header.end() + 1 :].split("\n")))
        while body and not body[-1]:
            body.pop()
        old, new = ([line[1:] for line in body if line[:1] in marks] for marks in (" -", " +"))
        numbers = _NUMBERS.search(header[0])
        start, count, new_start, new_count = map(int, numbers.groups("1")) if numbers else (-1, -1, -1, -1)
        row = start - bool(old)  # with no lines, a header names the line before
        verdicts.append(
            (count, new_count, new_start - bool(new)) == (len(old), len(new), row + growth)
            and 0 <= row < len(lines)
            and lines[row : row + count] == old != new
        )
        growth += len(new) - len(old)
        if len(verdicts) == _MAX_HUNKS:
            break
    return verdicts


def _hunks(diff: str, crlf: bool) -> list[tuple[int, str]]:
    """Each hunk's text, after the number of its first old line, which is -1 if the header has none."""
    if not (first := _HEADER.search(diff)):
        raise unparsed("the diff has no hunk: start each with a line such as @@ -1,3 +1,3 @@")
    diff = _END.split(diff[first.start() :], maxsplit=1)[0]
    if first[0].endswith("\r") and not crlf:
        diff = diff.replace("\r\n", "\n")
    _, *parts = _HEADER.split(diff, maxsplit=_MAX_HUNKS + 1)
    if len(parts) > 2 * _MAX_HUNKS:
        raise unparsed(f"the diff has more than {_MAX_HUNKS} hunks")
    return [(int(named or -1), body[1:]) for named, body in zip(parts[::2], parts[1::2], strict=True)]


def _marked_lines(body: str) -> list[str]:
    lines = body.split("\n")
    hunk = list(takewhile(lambda line: line in _BLANK or line[0] in " +-\\", lines))
    rest = lines[len(hunk) :]
    if any(line.startswith(("diff --git ", "+++ ")) for line in rest):
        raise unparsed("another file follows: give the diff of one file only")
    # To take such a line for the start of prose would apply half of the hunk.
    if any(_CHANGE.match(line) for line in rest):
        raise unparsed(f"a line does not start with a space, + or -: {_opening(rest)}")
    while hunk and hunk[-1] in _BLANK:
        hunk.pop()
    return [f" {line}" if line in _BLANK else line for line in hunk]


def _locate(hunk: list[str], exact: _Index, loose: _Index, floor: int, named: int) -> tuple[int, list[str]]:
    """The row where the hunk starts, and as much of the hunk as belongs there."""
    old = [line[1:] for line in hunk if line[0] in " -"]
    for index, sought in ((exact, old), (loose, [line.rstrip() for line in old])):
        if (row := index.row_of(sought, floor, named)) is not None:
            return row, hunk
    # A blank line after the diff looks like context if it holds a space.
    if 0 < (spare := len(list(takewhile(str.isspace, reversed(hunk))))) < len(old):
        return _locate(hunk[:-spare], exact, loose, floor, named)
    where = " below the hunk before" if floor else ""
    raise unparsed(f"the context and removed lines were not found{where}: {_opening(old)}")


def _opening(lines: Sequence[str]) -> str:
    return repr(next((line.strip()[:100] for line in lines if line.strip()), ""))
