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
    kept, start, inside, closer = "", 0, False, ""
    for mark in _MARK.finditer(text):
        before = text[start : mark.start()]
        if closer:
            closer = "" if (mark["quote"] or "").startswith(closer) else closer
        elif mark["quote"]:
            closer = "" if inside else {"`": mark["quote"], "<": ">>>>", ">": ""}[mark["quote"][0]]
        elif mark["slash"] and (inside or not start):
            start, inside = mark.end(), False
        elif not mark["slash"] and not inside and not before.rpartition("\n")[2].strip():
            kept, start, inside = kept + before, mark.end(), True
    return kept if inside else kept + text[start:]
