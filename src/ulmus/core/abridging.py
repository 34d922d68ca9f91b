"""Shortening a text for a log or a prompt, in a way that its reader can see."""

import re

_MARK = " [... {:,} characters left out ...] "
_LONGEST_WORD = 40  # characters. A longer run without a space is cut anywhere
_LAST_WORD = re.compile(rf"\s\S{{0,{_LONGEST_WORD}}}\Z")
_FIRST_WORD = re.compile(rf"\A\S{{0,{_LONGEST_WORD}}}\s")


def abridged(text: str, length: int, *, whole: int | None = None) -> str:
    """The text in at most `length` characters: its start, a mark, and its end, where a verdict often stands.

    The cuts fall between words. `whole` is the text's first length, if its middle has been dropped already.
    """
    whole = whole or len(text)
    if whole <= length:
        return text
    room = max(3, length - len(_MARK.format(whole)))
    start, end = _LAST_WORD.sub("", text[: room - room // 3]), _FIRST_WORD.sub("", text[-(room // 3) :])
    return start + _MARK.format(whole - len(start) - len(end)) + end
