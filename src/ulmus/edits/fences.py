"""Markdown code fences, around text that may hold fences of its own."""

import re
import textwrap
from dataclasses import dataclass

_FENCE = re.compile(r"^( *)(`{3,})([^`\n]*)$\n?", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    text: str
    lead: str  # what stands between it and the block before
    closed: bool
    language: str = ""


def fence_for(text: str) -> str:
    """A run of backticks longer than any in the text."""
    return "`" * max([3, *(len(run) + 1 for run in re.findall("```+", text))])


def fenced(text: str, language: str) -> str:
    fence = fence_for(text)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def blocks(text: str) -> list[Block]:
    found, opening, after = [], None, 0
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = fence
        elif (
            len(fence[2]) >= len(opening[2]) and not fence[3].strip() and len(fence[1]) < len(opening[1]) + 4
        ):
            content = text[opening.end() : fence.start()]
            content = textwrap.dedent(content) if opening[1] else content  # as in an item of a list
            found.append(Block(content, text[after : opening.start()], True, opening[3].strip().lower()))
            opening, after = None, fence.end()
    if opening:
        found.append(Block(text[opening.end() :], text[after : opening.start()], closed=False))
    return found
