"""Turning what a failed command has printed into a reason that a model can act on."""

import re
import signal
from pathlib import Path

from ulmus.core.seeding import digest

NOT_FOUND = 127  # a shell's exit status

_SHELLS_SIGNALS = 128  # a shell exits with this plus the signal that ended its command
_EXCERPT = 3200  # characters. With its introduction, it fits in a score's feedback
_LOOKED_AT = 200_000  # characters at each end
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What differs from one run of a test suite to the next, and would make prompts differ.
_CHANCE = re.compile(r"(;? finished)? in \d+\.\d+ ?s(econds)?\b| at 0x[0-9a-fA-F]+|(?<=/tmp/cc)\w{6}\b")
_ROUTINE = re.compile(r"\bPASSED\b|\.\.\. ok$|^ok \d|^\s*(✔|✓|Compiling |Running |--- PASS|=== RUN)")
_TROUBLE = re.compile(
    r"\b(errors?|fail(s|ed|ures?)?|panic(ked)?|assert\w*|traceback|not ok)\b", re.IGNORECASE
)
_RULE = re.compile(r"([=_!-])\1{7,}")
# The line in which pytest, unittest, a compiler, Cargo, Go or Node names what is wrong, in order of worth.
_CAUSES = (
    r"^FAILED .* - .*",
    r"^E {3}\s*\w*(Error|Exception|assert)\b.*",
    r"^(\S+ )?(fatal )?error(\[\w+\])?: (?!test failed).*",
    r"^thread .* panicked at .*\n.*",
    r"^\s*(\w*Error\b.*: |--- FAIL: |not ok ).*",
)
_SHORT = 200  # characters, of which a list of failures shows all


def neutral(printed: str, folder: Path) -> str:
    """Plain text, with paths from the command's folder. Of a very long one, the middle is only a hash."""
    if len(printed) > 2 * _LOOKED_AT:
        start = printed.rfind("\n", _LOOKED_AT // 2, _LOOKED_AT) + 1 or _LOOKED_AT
        end = printed.find("\n", -_LOOKED_AT, -_LOOKED_AT // 2) + 1 or -_LOOKED_AT
        middle = f"[... left out, with the hash {digest(printed[start:end])}]"
        printed = f"{printed[:start].rstrip()}\n{middle}\n{printed[end:]}"
    text = _COLOUR.sub("", printed).replace("\r\n", "\n").replace("\ufeff", "").replace("\0", "")
    return re.sub(rf"{re.escape(str(folder))}(?![\w.-])", ".", text.replace(f"{folder}/", ""))


def excerpt(printed: str, length: int = _EXCERPT) -> str:
    """The part of a failure's output that says most: from the first sign of trouble, and the end."""
    text = _RULE.sub(r"\1\1\1", _CHANCE.sub("", printed)).strip()
    if len(text) > length:
        text = "\n".join(line[:500] for line in text.split("\n") if not _ROUTINE.search(line[:500]))
    if len(text) <= length:
        return text
    end, trouble = length // 3, _TROUBLE.search(text)
    start = min(text.rfind("\n", 0, trouble.start()) + 1 if trouble else 0, len(text) - length)
    head = text[start : start + length - end].rpartition("\n")[0]
    return "[...]\n" * bool(start) + f"{head}\n[...]\n" + text[-end:].partition("\n")[2]


def cause_in(said: str) -> str:
    """The line of an excerpt to put first, since lists of failures show only their beginnings. Or ""."""
    causes = (re.search(pattern, said, re.MULTILINE) for pattern in _CAUSES)
    found = next(filter(None, causes), None)
    return " ".join(found[0].split())[:_SHORT] if found and found.end() > _SHORT else ""


def signal_in(code: int) -> int:
    """The signal that an exit status stands for, or 0."""
    number = -code if code < 0 else code - _SHELLS_SIGNALS
    return number if 0 < number < signal.SIGRTMIN else 0


def how_it_failed(code: int) -> str:
    if number := signal_in(code):
        return f"was ended by signal {number} ({signal.strsignal(number)})"
    return f"failed with exit status {code}"
