"""A change to one file as a diff model reads and writes it (OpenELM section 4.1)."""

import difflib
import re
from itertools import takewhile
from operator import eq

TAG = "<DFF>"
FIX = "Fixed bugs"  # the message of the paper's benchmarks
IMPROVE, RETUNE = "Make a small improvement", "Change some parameters"
MESSAGES = (IMPROVE, RETUNE, "Try another approach")
CONTEXT = 3  # unchanged lines on each side of a change, as git has it

_NO_NEWLINE = "\n\\ No newline at end of file\n"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_REPLACEMENT = re.compile(r"^((?:-.*\n)++)(?:\\.*\n)?((?:\+.*\n)*+)", re.MULTILINE)
_ESCAPED = re.compile(r'[\x00-\x1f\x7f"\\]')


def diff_prompt(name: str, text: str, message: str) -> str:
    """The format on which the paper's diff models were trained."""
    return f"<NME> {name}\n<BEF> {text}\n<MSG> {message}\n{TAG}"


def hunks_between(before: str, after: str, context: int = CONTEXT) -> str:
    """Only a line feed ends a line, as in git."""
    _, _, *lines = difflib.unified_diff(_LINE.findall(before), _LINE.findall(after), n=context)
    return "".join(line if line.endswith("\n") else line + _NO_NEWLINE for line in lines)


def departures(hunks: str) -> list[int]:
    """Wherever lines are replaced, the offset at which the new ones first differ from the old."""
    return [
        found.start(2) + len(list(takewhile(bool, map(eq, re.sub("(?m)^-", "+", found[1]), found[2]))))
        for found in _REPLACEMENT.finditer(hunks)
        if found[2]
    ]


def patch(path: str, hunks: str) -> str:
    """The hunks under the two lines that `git apply` and `patch -p1` need."""
    name = _ESCAPED.sub(lambda found: f"\\{ord(found[0]):03o}", path)
    quote = '"' * (name != path)
    end = "\t" * (" " in path)
    return f"--- {quote}a/{name}{quote}{end}\n+++ {quote}b/{name}{quote}{end}\n{hunks}"


def hunks_of(patch: str) -> str:
    """Without whatever stands above the first."""
    found = re.search(r"^@@ ", patch, re.MULTILINE)
    return patch[found.start() :] if found else patch
