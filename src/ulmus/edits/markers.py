"""The comments that mark a file's blocks of open text, and finding the blocks where a model dropped one."""

import ast
import functools
import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ulmus.core.errors import CandidateError, unparsed
from ulmus.edits.occurrences import occurrences
from ulmus.edits.python import parse

START, END = "EVOLVE-BLOCK-START", "EVOLVE-BLOCK-END"

_WORDS = r"evolve[-_ ]block[-_ ](start|end)\b"
_MENTION = re.compile(_WORDS, re.IGNORECASE)
# A comment, in any language, that opens with the words: on a line of its own, or after some code.
_MARKER = re.compile(
    rf"(?:\W*|\s*(?:rem|c|dnl)\s+)(?<![`'\"]){_WORDS}|\s*['\"]\s*{_WORDS}\s*$"
    rf"|(?P<code>.*)\s(?:#|//|--|/\*|[;%!])\s*{_WORDS}[\s*/]*$",
    re.IGNORECASE,
)
_IMPORT = re.compile(r"(?:import |from (?!__future__)\S+ import |#include|use (?>.*;))[^\n(\\]*")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")

Span = tuple[int, int]


class _Line(NamedTuple):
    """A line that is not blank, or a marker. A marker after some code makes two of these."""

    text: str  # START or END for a marker
    start: int
    end: int


@functools.lru_cache(maxsize=128)
def blocks(text: str) -> tuple[Span, ...]:
    """From the line after each start marker, to the line of its end marker. Raises if they do not pair up."""
    found, start, offset = [], None, 0
    for number, line in enumerate(text.split("\n"), 1):
        kind = _marker(line)
        if kind == START and start is None:
            start = offset + len(line) + 1
        elif kind == END and start is not None:
            found.append((start, offset))
            start = None
        elif kind:
            raise unparsed(f"the {kind} on line {number} has no partner")
        offset += len(line) + 1
    if start is not None:
        raise unparsed(f"the last {START} has no {END}")
    return tuple(found)


def count(text: str) -> int:
    return sum(bool(_marker(line)) for line in text.split("\n")) if _MENTION.search(text) else 0


def unmarked(text: str) -> str:
    """Without its markers. Code that stands before one stays."""
    if not _MENTION.search(text):
        return text
    return "".join(
        (f"{code}\n" if (code := _code_before(line)) else "") if _marker(line) else line
        for line in _LINE.findall(text)
    )


def fillings(parent: str, child: str) -> list[str]:
    """The child's text for each block of the parent. The first gains any new imports above it."""
    old = blocks(parent)
    if count(child) < 2 * len(old):
        new = _recovered(parent, child)
        texts = [
            _trimmed(child[start:end], parent[a:b]) for (start, end), (a, b) in zip(new, old, strict=True)
        ]
    elif len(new := list(blocks(child))) == len(old):
        texts = [child[start:end] for start, end in new]
    else:
        raise unparsed(f"it has {len(new)} pairs of {START} and {END} markers, and needs {len(old)}")
    head = parent[: old[0][0]]
    had = set(_imports(head))
    imports = [line for line in _imports(child[: new[0][0]]) if line not in had]
    if not head[:-1].rpartition("\n")[2].startswith((" ", "\t")):
        texts[0] = "".join(f"{line}\n" for line in imports) + texts[0]
    elif imports:
        texts[0] = _with_local_imports(texts[0], imports, head, parent[old[0][1] :])
    return texts


def _with_local_imports(text: str, imports: Sequence[str], head: str, tail: str) -> str:
    """An indented block takes them only where Python lets its code see them, as in a function's body."""
    indent = next((line[: -len(line.lstrip())] for line in text.split("\n") if line.strip()), "")
    added = "".join(f"{indent}{line}\n" for line in imports if "*" not in line)
    tree, row = parse(head + added + text + tail), head.count("\n") + 1
    classes = (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)) if tree else ()
    is_in_a_class = any(statement.lineno == row for node in classes for statement in node.body)
    return added + text if tree and not is_in_a_class else text


def _recovered(parent: str, child: str) -> list[Span]:
    """The blocks of a child that lacks some markers. Its copy of the frozen text shows where they stood."""
    frozen: list[list[str]] = [[]]  # the lines before, between and after the blocks
    inside: list[list[str]] = []
    is_open = False
    for line in _lines(parent):
        if line.text in (START, END):
            is_open = line.text == START
            (inside if is_open else frozen).append([])
        else:
            (inside if is_open else frozen)[-1].append(line.text)
    reader = _Reader(child, {line for block in inside for line in block})
    edges = [reader.past_head(frozen[0], frozen[1] if len(inside) > 1 else [])]
    for between in frozen[1:-1]:
        edges += reader.across(between)
    edges.append(reader.up_to_tail(frozen[-1]))
    spans = list(zip(edges[::2], edges[1::2], strict=True))
    if any(old and not child[start:end].strip() for old, (start, end) in zip(inside, spans, strict=True)):
        raise _in_doubt()
    return spans


class _Reader:
    """Walks through a child's lines, and gives the offsets at which its blocks start and end."""

    def __init__(self, child: str, open_lines: set[str]) -> None:
        self._lines, self._size, self._open = _lines(child), len(child), open_lines
        self._texts = [line.text for line in self._lines]
        self._markers = [row for row, text in enumerate(self._texts) if text in (START, END)]
        self._joined = "\n".join(["", *self._texts, ""])
        self._starts = list(accumulate((len(text) + 1 for text in self._texts), initial=0))
        self._row = 0  # the first that has not been read
        self._lacks_the_head = False

    def past_head(self, head: Sequence[str], between: Sequence[str]) -> int:
        marker = self._next_marker()
        if self._is(marker, START) and not self._copies(between, marker):
            self._row = marker + 1
            return self._lines[marker].end
        wanted = [text for text in head if not _IMPORT.fullmatch(text)]
        copied, frozen = 0, set(head) - self._open
        for row, text in enumerate(self._texts[:marker]):  # imports may have come and gone
            if copied < len(wanted) and text == wanted[copied]:
                self._row, copied = row + 1, copied + 1
            elif not _IMPORT.fullmatch(text):
                break
            elif text in frozen:
                self._row = row + 1
        if copied < len(wanted):
            self._row, self._lacks_the_head = 0, True
            self._refuse_a_changed_copy(wanted, self._texts[:marker])
        return self._lines[self._row - 1].end if self._row else 0

    def across(self, between: Sequence[str]) -> tuple[int, int]:
        """The end of one block and the start of the next."""
        marker = self._next_marker()
        copies = self._copies(between, marker)
        if self._is(marker, END) and self._texts[marker + 1 : marker + 1 + len(between)] == between:
            if copies:
                raise _in_doubt()
            first, last = marker, marker + len(between)
        elif len(copies) == 1:
            first, last = copies[0], copies[0] + len(between) - 1
        elif not between and self._is(marker, START):
            first = last = marker
        else:
            raise _in_doubt()
        last += self._is(last + 1, START)
        self._row = last + 1
        return self._lines[first].start, self._lines[last].end

    def up_to_tail(self, tail: Sequence[str]) -> int:
        marker = self._next_marker()
        if marker < len(self._lines):
            if marker != self._markers[-1] or not self._is(marker, END):
                raise _in_doubt()
            return self._lines[marker].start
        rest = self._texts[self._row :]
        # A reply that is only the block may end with the same bracket as the file.
        if (
            tail
            and rest[-len(tail) :] == tail
            and (not self._lacks_the_head or re.search(r"\w", "".join(tail)))
        ):
            return self._lines[-len(tail)].start
        self._refuse_a_changed_copy(tail, rest)
        return self._size

    def _refuse_a_changed_copy(self, frozen: Sequence[str], lines: Sequence[str]) -> None:
        """It would be taken into the block, where it would stand beside the frozen text."""
        telling = [text.strip() for text in frozen if text not in self._open and re.search(r"\w", text)]
        present = set(map(str.strip, lines))
        if telling and (
            telling[0] in present or 2 * sum(text in present for text in telling) >= len(telling)
        ):
            raise _in_doubt()

    def _next_marker(self) -> int:
        at = bisect_left(self._markers, self._row)
        return self._markers[at] if at < len(self._markers) else len(self._lines)

    def _is(self, row: int, marker: str) -> bool:
        return self._texts[row : row + 1] == [marker]

    def _copies(self, lines: Sequence[str], before: int) -> list[int]:
        """The unread rows at which these lines stand."""
        start = self._starts[self._row]
        unread = self._joined[start : self._starts[before] + 1]
        found = occurrences("\n".join(["", *lines, ""]), unread) if lines else ()
        return [bisect_left(self._starts, start + at) for at in found]


def _in_doubt() -> CandidateError:
    return unparsed(
        f"a marker is missing, and it is unclear where it belongs: keep every {START} and {END} line, "
        "and leave the text outside them as it is"
    )


def _trimmed(text: str, old: str) -> str:
    """With the blank lines that the old text had at its ends, since the others may be frozen ones."""
    if not text.strip():
        return old if not old.strip() else ""
    above, below = (
        (old[: len(old) - len(old.lstrip())], old[len(old.rstrip()) :]) if old.strip() else ("", "\n")
    )
    first = text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
    return above[: above.rfind("\n") + 1] + text[first:].rstrip() + below[below.find("\n") :]


def _imports(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if _IMPORT.fullmatch(line)]


def _lines(text: str) -> list[_Line]:
    lines = []
    for line in _LINE.finditer(text):
        kind = _marker(line[0])
        code = _code_before(line[0]) if kind else line[0].rstrip()
        parts = [kind, code] if kind == END else [code, kind]
        lines += [_Line(part, *line.span()) for part in parts if part]
    return lines


def _code_before(line: str) -> str:
    found = _MARKER.match(line)
    return (found["code"] or "").rstrip() if found else ""


def _marker(line: str) -> str | None:
    kinds = _MENTION.findall(line) if len(line) < 500 and "block" in line.lower() else []
    if len(kinds) != 1 or not _MARKER.match(line):
        return None
    return START if kinds[0].lower() == "start" else END
