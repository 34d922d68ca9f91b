"""Edits as blocks of SEARCH and REPLACE. All of a reply's blocks apply, or none does."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ulmus.core import bundle
from ulmus.core.errors import CandidateError, unparsed
from ulmus.edits import frozen

FORMAT = "<<<<<<< SEARCH\nthe lines as they are\n=======\nthe lines as they should be\n>>>>>>> REPLACE"

_OPENING = re.compile(r"^[ \t]*<{4,9} *SEARCH\b.*$", re.MULTILINE | re.IGNORECASE)
_DIVIDER = re.compile(r"^[ \t]*={4,9}[ \t]*$", re.MULTILINE)
_CLOSING = re.compile(r"^[ \t]*>{4,9} *REPLACE\b", re.MULTILINE | re.IGNORECASE)
_MAX_BLOCKS = 200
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
    named = [name for name in files if name and above and name in re.findall(r"[\w./-]*\w", above[-1])]
    return files[named[0]] if len(named) == 1 else (0, len(genome))


def _locate(block: str, text: str, within: tuple[int, int]) -> _Match:
    # The text itself may hold a line like the divider, as a heading's underline.
    dividers = list(_DIVIDER.finditer(block))
    if not dividers or (len(dividers) > 1 and not _DIVIDER.search(text)):
        raise unparsed("there has to be one ======= line")
    for divider in reversed(dividers):
        search, replacement = block[: divider.start()], block[divider.end() + 1 :]
        if not search.strip():
            raise unparsed("the SEARCH text is empty: quote the lines to change, or one beside the new ones")
        if match := _only_match(search, replacement, text, within):
            return match
    raise unparsed(f"the SEARCH text was not found: {_opening(search)}")


def _only_match(search: str, replacement: str, text: str, within: tuple[int, int]) -> _Match | None:
    """The strictest way of matching that finds anything has to find one place."""
    found = False
    for matcher in (_exact_lines, _loose_lines, _part_of_a_line):
        matches = [
            match for match in matcher(search, replacement, text) if within[0] <= match.start < within[1]
        ]
        found |= bool(matches)
        spans = frozen.open_spans(text)
        matches = [m for m in matches if any(m.start <= end and start <= m.end for start, end in spans)]
        if len(matches) > 1:
            raise unparsed(
                f"the SEARCH text matches {len(matches)} places, so it needs more lines: {_opening(search)}"
            )
        if matches:
            return matches[0]
    if found:
        raise unparsed(_FROZEN)
    return None


def _exact_lines(search: str, replacement: str, text: str) -> Iterator[_Match]:
    ended = "\n" + text + "\n"
    start = ended.find("\n" + search)
    while start >= 0:
        yield _lines_match(start, start + len(search), replacement, text)
        start = ended.find("\n" + search, start + 1)


def _loose_lines(search: str, replacement: str, text: str) -> Iterator[_Match]:
    """Blank lines, and spaces at either end of a line, do not count."""
    wanted = [line for line in search.split("\n") if line.strip()]
    lines = [line for line in re.finditer(r"[^\n]+", text) if line[0].strip()]
    bare, sought = [line[0].strip() for line in lines], [line.strip() for line in wanted]
    for row, first in enumerate(bare):
        if first == sought[0] and bare[row : row + len(sought)] == sought:
            found = lines[row : row + len(sought)]
            fitted = _reindented(replacement, wanted, [line[0] for line in found])
            yield _lines_match(found[0].start(), found[-1].end() + 1, fitted, text)


def _part_of_a_line(search: str, replacement: str, text: str) -> Iterator[_Match]:
    """`x = 1` is not found in `max = 1`, `x = 10` or `x = 1.5`."""
    part = search.strip()
    before = r"(?<![\w.])" if re.match(r"\w", part) else ""
    after = r"(?!\w|\.\d)" if re.match(r"\w", part[-1]) else ""
    for match in re.finditer(before + re.escape(part) + after, text):
        yield _Match(*match.span(), replacement.strip())


def _lines_match(start: int, end: int, replacement: str, text: str) -> _Match:
    if end > len(text):  # the last line has no line end
        return _Match(start, len(text), replacement.removesuffix("\n"))
    return _Match(start, end, replacement)


def _reindented(replacement: str, wanted: Sequence[str], found: Sequence[str]) -> str:
    """The replacement, moved as the search text had to be moved to fit."""
    lines = replacement.strip("\n").split("\n") if replacement.strip() else []
    moves = {_indent(old): _indent(new) for old, new in zip(reversed(wanted), reversed(found), strict=True)}
    if lines and _indent(lines[0]) == _indent(found[0]) != _indent(wanted[0]):
        moves = {"": ""}  # only the search text was out of place

    def moved(line: str) -> str:
        known = [old for old in moves if _indent(line).startswith(old)]
        if known:
            old = max(known, key=len)
            return moves[old] + line[len(old) :]
        old = min(moves, key=len)  # the line stands left of all that was searched for
        return moves[old][: max(0, len(moves[old]) - len(old) + len(_indent(line)))] + line.lstrip()

    return "".join(f"{moved(line)}\n" if line.strip() else "\n" for line in lines)


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _opening(search: str) -> str:
    return repr(search.strip().partition("\n")[0][:100])
