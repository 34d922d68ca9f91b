"""Which text of a genome may change: that between a file's markers, or all of a file that has none."""

import functools
import re
from bisect import bisect_left
from collections.abc import Sequence
from operator import itemgetter

from ulmus.core import bundle
from ulmus.core.errors import unparsed

START, END = "EVOLVE-BLOCK-START", "EVOLVE-BLOCK-END"

_WORDS = r"evolve[-_ ]block[-_ ](start|end)\b"
_MENTION = re.compile(_WORDS, re.IGNORECASE)
# A comment, in any language, that opens with the words: on a line of its own, or after some code.
_MARKER = re.compile(
    rf"(?:\W*|\s*(?:rem|c|dnl)\s+)(?<![`'\"]){_WORDS}|\s*['\"]\s*{_WORDS}\s*$"
    rf"|.*\s(?:#|//|--|/\*|[;%!])\s*{_WORDS}[\s*/]*$",
    re.IGNORECASE,
)

_IMPORT = re.compile(
    r"^(?:import |from (?!__future__)\S+ import |#include|use (?>.*;))[^\n(\\]*\n", re.MULTILINE
)

Span = tuple[int, int]


@functools.lru_cache(maxsize=128)
def open_spans(genome: str) -> tuple[Span, ...]:
    """Raises `CandidateError` if the markers do not pair up."""
    return tuple(
        (start + first, start + last)
        for start, end in bundle.spans(genome).values()
        for first, last in _blocks(genome[start:end]) or [(0, end - start)]
    )


def is_open(genome: str, start: int, end: int) -> bool:
    """Whether all the text from `start` to `end` may change."""
    spans = open_spans(genome)
    at = bisect_left(spans, end, key=itemgetter(1))
    return at < len(spans) and spans[at][0] <= start


def touches(spans: Sequence[Span], start: int, end: int) -> bool:
    """Whether the text from `start` to `end` overlaps or borders on one of the spans, which are in order."""
    at = bisect_left(spans, start, key=itemgetter(1))
    return at < len(spans) and spans[at][0] <= end


def has_markers(genome: str) -> bool:
    return any(map(_blocks, bundle.split(genome).values()))


def open_text(genome: str) -> str:
    return "".join(genome[start:end] for start, end in open_spans(genome))


def frozen_text(genome: str) -> str:
    return _filled(genome, open_spans(genome), [""] * len(open_spans(genome)))


@functools.lru_cache(maxsize=128)
def abridged(genome: str) -> str:
    """The genome with what lies outside its markers left out, but for the names of files."""
    return bundle.join(
        {
            name: "...\n".join(text[start:end] for start, end in _blocks(text)) or text
            for name, text in bundle.split(genome).items()
        }
    )


def graft(parent: str, child: str) -> str:
    """The child's open text, in the parent's frozen text. Files that the child lacks stay as they were."""
    old, new = bundle.split(parent), bundle.split(child)
    if strange := [name for name in new if name not in old]:
        raise unparsed(
            f"there is no file {strange[0]}, and none may be added"
            if strange[0]
            else f"each file has to start with its header, such as {bundle.header(next(iter(old))).strip()}"
        )
    return bundle.join(
        {name: _graft_file(text, new[name]) if name in new else text for name, text in old.items()}
    )


def _graft_file(parent: str, child: str) -> str:
    blocks = _blocks(parent)
    if not blocks:  # markers in the child would freeze text for its descendants
        if not _MENTION.search(child):
            return child
        return "".join(line for line in _lines(child) if not _marker(line))
    fillings = [child[start:end] for start, end in _blocks(child)]
    if not fillings and len(blocks) == 1:
        fillings = [_without(parent[: blocks[0][0]], child, parent[blocks[0][1] :])]
    if len(fillings) != len(blocks):
        raise unparsed(f"it has {len(fillings)} pairs of {START} and {END} markers, and needs {len(blocks)}")
    if _blocks(child) and not parent[: blocks[0][0] - 1].rpartition("\n")[2].startswith((" ", "\t")):
        old = set(_imports(parent))
        new = [line for line in _imports(child) if line not in old]  # models put them at the top
        fillings[0] = "".join(f"{line}\n" for line in new) + fillings[0]
    return _filled(parent, blocks, fillings)


def _imports(text: str) -> list[str]:
    """Those above the first block."""
    return [line.strip() for line in _IMPORT.findall(text[: _blocks(text)[0][0]])]


def _without(head: str, text: str, tail: str) -> str:
    """A text with no markers is the block's new content, less any copy of what stands around the block."""
    lines = text.rstrip().split("\n")
    for frozen, step in ((head, 1), (tail, -1)):
        copy = [line.strip() for line in frozen.split("\n") if line.strip() and not _marker(line)][::step]
        rows = [row for row, line in enumerate(lines) if line.strip()][::step][: len(copy)]
        if copy and [lines[row].strip() for row in rows] == copy:
            lines = lines[rows[-1] + 1 :] if step == 1 else lines[: rows[-1]]
    return "\n".join(lines).strip("\n") + "\n"


def _filled(text: str, spans: Sequence[Span], fillings: Sequence[str]) -> str:
    parts, done = [], 0
    for (start, end), filling in zip(spans, fillings, strict=True):
        parts.append(text[done:start] + filling)
        done = end
    return "".join(parts) + text[done:]


@functools.lru_cache(maxsize=128)
def _blocks(text: str) -> tuple[Span, ...]:
    """From the line after each start marker, to the line of its end marker."""
    blocks, start, offset = [], None, 0
    for number, line in enumerate(text.split("\n"), 1):
        kind = _marker(line) if "block" in line.lower() else None
        if kind == "start" and start is None:
            start = offset + len(line) + 1
        elif kind == "end" and start is not None:
            blocks.append((start, offset))
            start = None
        elif kind:
            raise unparsed(f"the {START if kind == 'start' else END} on line {number} has no partner")
        offset += len(line) + 1
    if start is not None:
        raise unparsed(f"the last {START} has no {END}")
    return tuple(blocks)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _marker(line: str) -> str | None:
    kinds = _MENTION.findall(line) if len(line) < 500 else []
    return kinds[0].lower() if len(kinds) == 1 and _MARKER.match(line) else None
