"""Edits as blocks of SEARCH and REPLACE. All of a reply's blocks apply, or none does."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ulmus.core import bundle
from ulmus.core.errors import CandidateError, unparsed
from ulmus.core.records import MAX_GENOME
from ulmus.edits import frozen
from ulmus.edits.occurrences import occurrences

FORMAT = "<<<<<<< SEARCH\nthe lines as they are\n=======\nthe lines as they should be\n>>>>>>> REPLACE"

_OPENING = re.compile(r"^[ \t]*<{4,9} *SEARCH\b.*$", re.MULTILINE | re.IGNORECASE)
_DIVIDER = re.compile(r"^[ \t]*={4,9}[ \t]*$", re.MULTILINE)
_CLOSING = re.compile(r"^[ \t]*>{4,9} *REPLACE\b", re.MULTILINE | re.IGNORECASE)
_LEADS_IN, _GOES_ON = re.compile(r"[\w.]"), re.compile(r"\w|\.\d")
_MAX_BLOCKS = 200
_DIVIDERS_TRIED = 8  # in one block
_FROZEN = f"the edit changes frozen text: only lines between {frozen.START} and {frozen.END} may change"


@dataclass(frozen=True)
class _Match:
    start: int
    end: int
    replacement: str


def has_blocks(reply: str) -> bool:
    return bool(_OPENING.search(reply))


def apply(reply: str, parent: str) -> str:
    """Raises `CandidateError` with a reason that the model can act on."""
    lead, *blocks = _OPENING.split(reply)
    if len(blocks) > _MAX_BLOCKS:
        raise unparsed(f"the reply has more than {_MAX_BLOCKS} blocks")
    child = parent
    for number, block in enumerate(blocks, 1):
        if not (closing := _CLOSING.search(block)):
            raise unparsed(f"block {number} was cut off before its >>>>>>> REPLACE line")
        try:
            match = _locate(block[1 : closing.start()], child, _file_named(lead, child))
        except CandidateError as error:
            raise unparsed(f"in block {number}, {error}") from None
        child = child[: match.start] + match.replacement + child[match.end :]
        lead = block[closing.end() :]
    if frozen.frozen_text(child).split() != frozen.frozen_text(parent).split():
        raise unparsed(_FROZEN)
    return child


def _file_named(lead: str, genome: str) -> tuple[int, int]:
    """The file that is named just above a block, or else the whole genome."""
    files = bundle.spans(genome)
    above = [line for line in lead.split("\n") if line.strip() and not re.fullmatch(r"\s*`+\w*\s*", line)]
    named = files.keys() & bundle.names_in(above[-1] if above else "")
    return files[named.pop()] if len(named) == 1 else (0, len(genome))


def _locate(block: str, text: str, within: tuple[int, int]) -> _Match:
    # The text itself may hold a line like the divider, as a heading's underline.
    dividers = list(_DIVIDER.finditer(block))
    if not dividers or (len(dividers) > 1 and not _DIVIDER.search(text)):
        raise unparsed("there has to be one ======= line")
    for divider in reversed(_possible(dividers, block, text)):
        search, replacement = block[: divider.start()], block[divider.end() + 1 :]
        if not search.strip():
            raise unparsed("the SEARCH text is empty: quote the lines to change, or one beside the new ones")
        if match := _only_match(search, replacement, text, within):
            return match
    raise unparsed(f"the SEARCH text was not found: {_opening(search)}")


def _possible(dividers: list[re.Match[str]], block: str, text: str) -> list[re.Match[str]]:
    """The last few of those before which the block agrees with some part of the text, white space aside."""
    if len(dividers) <= _DIVIDERS_TRIED:
        return dividers
    solid = "".join(text.split())
    count = bisect_left(dividers, True, key=lambda one: "".join(block[: one.start()].split()) not in solid)
    return dividers[: max(1, count)][-_DIVIDERS_TRIED:]


def _only_match(search: str, replacement: str, text: str, within: tuple[int, int]) -> _Match | None:
    """The strictest way of matching that finds anything has to find one place."""
    found, spans = False, frozen.open_spans(text)
    for matcher in (_exact_lines, _loose_lines, _part_of_a_line):
        places = [(start, end) for start, end in matcher(search, text) if within[0] <= start < within[1]]
        found |= bool(places)
        places = [(start, end) for start, end in places if frozen.touches(spans, start, end)]
        if len(places) > 1:
            raise unparsed(
                f"the SEARCH text matches {len(places)} places, so it needs more lines: {_opening(search)}"
            )
        if not places:
            continue
        [(start, end)] = places
        if matcher is _part_of_a_line:
            return _Match(start, end, replacement.strip())
        if matcher is _loose_lines:
            replacement = _reindented(replacement, _filled_lines(search), _filled_lines(text[start:end]))
        if end > len(text):  # the last line has no line end
            return _Match(start, len(text), replacement.removesuffix("\n"))
        return _Match(start, end, replacement)
    if found:
        raise unparsed(_FROZEN)
    return None


def _exact_lines(search: str, text: str) -> Iterator[frozen.Span]:
    return ((start, start + len(search)) for start in occurrences(f"\n{search}", f"\n{text}\n"))


def _loose_lines(search: str, text: str) -> Iterator[frozen.Span]:
    """Blank lines, and spaces at either end of a line, do not count."""
    lines = [line for line in re.finditer(r"[^\n]+", text) if line[0].strip()]
    bare, sought = [line[0].strip() for line in lines], [line.strip() for line in _filled_lines(search)]
    starts = list(accumulate((len(line) + 1 for line in bare), initial=0))
    for at in occurrences("\n".join(["", *sought, ""]), "\n".join(["", *bare, ""])):
        row = bisect_left(starts, at)
        yield lines[row].start(), lines[row + len(sought) - 1].end() + 1


def _part_of_a_line(search: str, text: str) -> Iterator[frozen.Span]:
    """`x = 1` is not found in `max = 1`, `x = 10` or `x = 1.5`."""
    part, taken = search.strip(), 0
    opens_with_a_word, ends_with_a_word = (re.match(r"\w", part[at]) for at in (0, -1))
    for start in occurrences(part, text):
        if start < taken or (opens_with_a_word and start and _LEADS_IN.match(text, start - 1)):
            continue
        if not (ends_with_a_word and _GOES_ON.match(text, start + len(part))):
            yield start, (taken := start + len(part))


def _filled_lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def _reindented(replacement: str, wanted: Sequence[str], found: Sequence[str]) -> str:
    """The replacement, moved as the search text had to be moved to fit."""
    lines = replacement.strip("\n").split("\n") if replacement.strip() else []
    moves = {_indent(old): _indent(new) for old, new in zip(reversed(wanted), reversed(found), strict=True)}
    if lines and _indent(lines[0]) == _indent(found[0]) != _indent(wanted[0]):
        moves = {"": ""}  # only the search text was out of place
    widths, least = sorted(set(map(len, moves))), min(moves, key=len)

    def moved(line: str) -> str:
        indent = _indent(line)
        for width in reversed(widths[: bisect_right(widths, len(indent))]):
            if indent[:width] in moves:
                return moves[indent[:width]] + line[width:]
        # The line stands left of all that was searched for.
        return moves[least][: max(0, len(moves[least]) - len(least) + len(indent))] + line.lstrip()

    fitted, size = [], 0
    for line in lines:
        fitted.append(new := f"{moved(line)}\n" if line.strip() else "\n")
        if (size := size + len(new)) > MAX_GENOME:
            raise unparsed(
                f"the new lines come to more than {MAX_GENOME:,} characters once they are indented"
            )
    return "".join(fitted)


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _opening(search: str) -> str:
    return repr(search.strip().partition("\n")[0][:100])
