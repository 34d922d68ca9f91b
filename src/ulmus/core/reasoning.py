"""The reasoning that some models write around their answer."""

import re

_MARK = re.compile(
    r"<(?P<slash>/?)(?:think|thinking|thought|reasoning)>"
    r"|^[ \t]*(?P<quote>`{3,}(?=[^`\n]*$)|<{4,9}(?= *SEARCH)|>{4,9}(?= *REPLACE))",
    re.IGNORECASE | re.MULTILINE,
)


def without_reasoning(text: str) -> str:
    """Some chat templates open the tag themselves, so a closing one alone ends reasoning too.

    A tag in a fenced block or an edit of the answer is part of the answer.
    """
    kept: list[str] = []
    start, inside, closer = 0, False, ""
    for mark in _MARK.finditer(text):
        if closer:
            closer = "" if (mark["quote"] or "").startswith(closer) else closer
        elif mark["quote"]:
            closer = "" if inside else {"`": mark["quote"], "<": ">>>>", ">": ""}[mark["quote"][0]]
        elif mark["slash"] and (inside or not start):
            start, inside = mark.end(), False
        elif not mark["slash"] and not inside and _opens_a_line(text, start, mark.start()):
            kept.append(text[start : mark.start()])
            start, inside = mark.end(), True
    return "".join(kept) + ("" if inside else text[start:])


def _opens_a_line(text: str, start: int, at: int) -> bool:
    """Whether only white space stands before `at`, as far back as a line end or `start`."""
    while at > start and text[at - 1] != "\n" and text[at - 1].isspace():
        at -= 1
    return at == start or text[at - 1] == "\n"
