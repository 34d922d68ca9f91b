"""Markdown code fences, around text that may hold fences of its own."""

import re

_BLOCK = re.compile(r"^ {0,3}(`{3,})[^`\n]*\n(.*?)^ {0,3}\1`*[ \t]*$", re.DOTALL | re.MULTILINE)


def fence_for(text: str) -> str:
    """A run of backticks longer than any in the text."""
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])


def blocks(text: str) -> list[str]:
    """The content of each closed block."""
    return [match[2] for match in _BLOCK.finditer(text)]
