"""The reasoning that some models write around their answer."""

import re

TAG = re.compile(r"<(/?)(?:think|thinking|thought|reasoning)>", re.IGNORECASE)


def without_reasoning(text: str) -> str:
    """Some chat templates open the tag themselves, so a closing one alone ends reasoning too."""
    kept, start, inside = "", 0, False
    for tag in TAG.finditer(text):
        before = text[start : tag.start()]
        if tag[1] and (inside or not start):
            start, inside = tag.end(), False
        elif not tag[1] and not inside and not before.rpartition("\n")[2].strip():
            kept, start, inside = kept + before, tag.end(), True
    return kept if inside else kept + text[start:]
