"""Which text of a genome may change. All else is frozen.

If some pair of markers holds text, only such pairs are open. If none does, the files with no markers are, so
an empty pair freezes its file. A genome of one file with one empty pair can only mean "write here".
"""

import functools
from bisect import bisect_left
from collections.abc import Sequence
from operator import itemgetter

from ulmus.core import bundle
from ulmus.core.errors import unparsed
from ulmus.edits import markers
from ulmus.edits.markers import END, START, Span


@functools.lru_cache(maxsize=128)
def open_spans(genome: str) -> tuple[Span, ...]:
    """Raises `CandidateError` if the markers do not pair up."""
    files, pairs = bundle.spans(genome).values(), _pairs(genome)
    if filled := tuple((start, end) for start, end in pairs if genome[start:end].strip()):
        return filled
    if len(files) == len(pairs) == 1:
        return pairs
    return tuple((start, end) for start, end in files if not markers.blocks(genome[start:end]))


def open_files(genome: str) -> dict[str, Span]:
    """The files that have some open text."""
    spans = open_spans(genome)
    return {name: file for name, file in bundle.spans(genome).items() if touches(spans, *file)}


def is_open(genome: str, start: int, end: int) -> bool:
    """Whether all the text from `start` to `end` may change."""
    return _within(open_spans(genome), start, end)


def touches(spans: Sequence[Span], start: int, end: int) -> bool:
    """Whether the text from `start` to `end` overlaps or borders on one of the spans, which are in order."""
    at = bisect_left(spans, start, key=itemgetter(1))
    return at < len(spans) and spans[at][0] <= end


def has_markers(genome: str) -> bool:
    return bool(_pairs(genome))


def is_open_by_file(genome: str) -> bool:
    """Whether what is open is whole files, and not the text between markers."""
    return set(open_spans(genome)).isdisjoint(_pairs(genome))


def open_text(genome: str) -> str:
    return "".join(genome[start:end] for start, end in open_spans(genome))


def frozen_text(genome: str) -> str:
    return with_open_text(genome, [""] * len(open_spans(genome)))


def with_open_text(genome: str, texts: Sequence[str]) -> str:
    """With these texts in its open spans."""
    return _filled(genome, open_spans(genome), texts)


def refusal(parent: str) -> str:
    """What to tell a model whose edit changes frozen text."""
    if is_open_by_file(parent):
        return "the edit changes frozen text: a file that has markers may not change, nor may a file's header"
    empty = ", and an empty pair stays empty" * (len(_pairs(parent)) > len(open_spans(parent)))
    return f"the edit changes frozen text: only lines between {START} and {END} may change{empty}"


@functools.lru_cache(maxsize=128)
def abridged(genome: str) -> str:
    """The genome with what lies outside its markers left out, but for the names of files."""
    return bundle.join(
        {
            name: "...\n".join(text[start:end] for start, end in markers.blocks(text)) or text
            for name, text in bundle.split(genome).items()
        }
    )


@functools.lru_cache(maxsize=4)  # a child is grafted by its parser, and again by the run
def graft(parent: str, child: str) -> str:
    """The child's open text, in the parent's frozen text. Files that the child lacks stay as they were."""
    old, new = bundle.split(parent), bundle.split(child)
    if strange := [name for name in new if name not in old]:
        raise unparsed(
            f"there is no file {strange[0]}, and none may be added"
            if strange[0]
            else f"each file has to start with its header, such as {bundle.header(next(iter(old))).strip()}"
        )
    files, spans = dict(old), open_spans(parent)
    for name, (offset, _) in open_files(parent).items():
        if name in new:
            files[name] = _graft_file(old[name], new[name], spans, offset)
    grafted = bundle.join(files)
    if frozen_text(grafted) != frozen_text(parent):  # such as by a line that has become a header
        raise unparsed(refusal(parent))
    return grafted


def _graft_file(parent: str, child: str, spans: Sequence[Span], offset: int) -> str:
    """`spans` are the open ones of the genome, in which the file starts at `offset`."""
    if not (blocks := markers.blocks(parent)):  # markers in the child would freeze text for its descendants
        return markers.unmarked(child)
    fillings = []
    for (start, end), filling in zip(blocks, markers.fillings(parent, child), strict=True):
        old = parent[start:end]
        if old.strip() and not filling.strip():
            raise unparsed(f"nothing is left between a {START} and its {END}: leave at least a comment there")
        fillings.append(filling if _within(spans, offset + start, offset + end) else old)
    return _filled(parent, blocks, fillings)


@functools.lru_cache(maxsize=32)
def _pairs(genome: str) -> tuple[Span, ...]:
    return tuple(
        (start + first, start + last)
        for start, end in bundle.spans(genome).values()
        for first, last in markers.blocks(genome[start:end])
    )


def _within(spans: Sequence[Span], start: int, end: int) -> bool:
    at = bisect_left(spans, end, key=itemgetter(1))
    return at < len(spans) and spans[at][0] <= start


def _filled(text: str, spans: Sequence[Span], fillings: Sequence[str]) -> str:
    parts, done = [], 0
    for (start, end), filling in zip(spans, fillings, strict=True):
        parts.append(text[done:start] + filling)
        done = end
    return "".join(parts) + text[done:]
