"""The reasoning that some models write around their answer."""

import re
from bisect import bisect_right
from operator import itemgetter

from ulmus.core import fences

_TAG = re.compile(r"<(?P<slash>/?)(?:think|thinking|thought|reasoning)>", re.IGNORECASE)
_MARK = re.compile(
    rf"{_TAG.pattern}|^[ \t]*(?:(?P<search><{{4,9}} *SEARCH)|(?P<replace>>{{4,9}} *REPLACE))",
    re.IGNORECASE | re.MULTILINE,
)
_MOST_PASSAGES = 16  # of reasoning, after each of which the fences are paired again


def without_reasoning(text: str) -> str:
    """Remove a reply's reasoning. Some chat templates open the tag, so a closing one alone counts too.

    A tag in a fenced block or an edit of the answer is part of the answer.
    """
    kept: list[str] = []
    while len(kept) < _MOST_PASSAGES and (passage := _first_passage(text, may_be_open=not kept)):
        kept.append(text[: passage[0]])
        text = text[passage[1] :]
    return "".join(kept) + text


def _first_passage(text: str, *, may_be_open: bool) -> tuple[int, int] | None:
    if not (first := _TAG.search(text)):
        return None
    is_at_the_head = not text[: first.start()].strip()
    blocks = [] if is_at_the_head else fences.blocks(text)
    spans, in_edit = [block.span for block in blocks], False
    for mark in _MARK.finditer(text):
        if mark["slash"] is None:
            in_edit = bool(mark["search"])
            continue
        at = bisect_right(spans, mark.start(), key=itemgetter(1))
        block = blocks[at] if at < len(spans) and spans[at][0] <= mark.start() else None
        if in_edit or (block and (block.closed or not mark["slash"])):
            may_be_open &= bool(mark["slash"])  # the next closing tag is this one's
        elif mark["slash"]:
            # Fences in reasoning need not balance, but the answer that follows it has to be whole.
            if may_be_open and (not block or _is_answer(text[mark.end() :])):
                return 0, mark.end()
        elif _opens_a_line(text, mark.start()):
            end = next((tag.end() for tag in _TAG.finditer(text, mark.end()) if tag["slash"]), len(text))
            return mark.start(), end
        if block and not block.closed:
            break
    return None


def _is_answer(text: str) -> bool:
    return all(block.closed for block in fences.blocks(text, ""))


def _opens_a_line(text: str, at: int) -> bool:
    """Whether only white space stands before `at` on its line."""
    while at and text[at - 1] != "\n" and text[at - 1].isspace():
        at -= 1
    return not at or text[at - 1] == "\n"
