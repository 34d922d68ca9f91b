"""Telling a whole new version from one that leaves code out, as with "... the rest is unchanged"."""

import ast
import builtins
import functools
import re
from collections.abc import Iterable
from itertools import chain, pairwise
from pathlib import PurePosixPath

from ulmus.core import bundle, fences
from ulmus.core.errors import CandidateError, unparsed
from ulmus.edits import frozen
from ulmus.edits.python import parse

_LONGEST_NOTE = 200  # characters
_COMMENT = re.compile(r"(?:(?:\.\.\.|pass)\s*)?(?:#(?!include|define|\[)|//|/\*|--\s|%|!\s|;|<!--)")
_ASIDE = re.compile(r"[\[(<].*[\])>]|(?:\.\.\.|…).*")  # in prose, which has no comments
_DOTS = re.compile(r"\.\.\.|…")
_SAME = (
    r"\b(?:unchanged|unmodified|omitted|no changes?|(?:remains?|stays?|is|are) the same"
    r"|as (?:before|in the original|(?:is|it is|it was|they are|they were)(?! \w)))\b"
)
_SAYS_SAME = re.compile(_SAME, re.IGNORECASE)
_SAYS_REST = re.compile(r"\b(?:the rest|rest of|(?:existing|previous|original) code)\b", re.IGNORECASE)
_OPENS_WITH_DOTS = re.compile(r"\W*?(?:\.\.\.|…)")
_DEFINITION = re.compile(
    r"(?:[\w()]+ ){0,3}?(?:def|class|fn|func|function|struct|subroutine) (\w+)"
    r"|(?:[\w:<>,]++[ *&]++){1,6}?(\w+) ?\([^;]*(?:[{,)]|\{.*\})\s*$"
    r"|([\w.]+) *<- *function\b"
)


@functools.lru_cache(maxsize=32)
def definitions(text: str) -> frozenset[str]:
    """The functions and classes whose first line is not indented, in any common language."""
    found = (_DEFINITION.match(line[:_LONGEST_NOTE]) for line in text.split("\n"))
    return frozenset(match[match.lastindex or 0] for match in found if match)


def language_of(name: str, language: str) -> str:
    """Of one file of a genome in that language. Any but its main one go by their endings."""
    ending = PurePosixPath(name).suffix[1:]
    if ending in fences.PROSE:
        return "text"
    return language if not name or ending == "py" else ending


def is_prose(text: str, language: str) -> bool:
    """A task file calls every language but Python "text", so the ends of the lines have a say."""
    if language not in fences.PROSE:
        return False
    ends = [line.rstrip()[-1] for line in text.split("\n") if line.strip()]
    return not definitions(text) or 2 * sum(end in ";{}" for end in ends) < len(ends)


def whole(child: str, parent: str, language: str) -> str:
    """The child in its parent's frozen text. Raises `CandidateError` if it leaves something out.

    A file or a pair of markers that only says "unchanged" stays as it was.
    """
    written, child, files = bundle.split(child), frozen.graft(parent, child), bundle.split(parent)
    prose = [
        span
        for name, span in bundle.spans(parent).items()
        if is_prose(files[name], language_of(name, language))
    ]
    texts = [
        _filling(child[start:end], parent[first:last], in_prose=frozen.touches(prose, first, last))
        for (first, last), (start, end) in zip(
            frozen.open_spans(parent), frozen.open_spans(child), strict=True
        )
    ]
    child = frozen.with_open_text(child, texts)
    for name, new in bundle.split(child).items():
        if language_of(name, language) == "python" and (lost := _lost(new, files[name])):
            raise _not_whole(f"no longer defines {min(lost)}, which is still used")
        if language_of(name, language) == "python" and written.get(name, new) != new:
            _refuse_lost_additions(written[name], new, child, parent)
    return child


def _refuse_lost_additions(written: str, kept: str, child: str, parent: str) -> None:
    """What a file gains in its frozen text is left out, so the open text must not rely on it."""
    if not (tree := parse(kept)):
        return
    lost = _globals(written) - _bound(ast.walk(tree))
    if used := lost and lost & _used(child):
        raise unparsed(f"{frozen.refusal(parent)}. It adds {min(used)} there, and relies on it")


def _used(genome: str) -> set[str]:
    """The names that its Python files read, or import from elsewhere."""
    nodes = [
        node for text in bundle.split(genome).values() if (tree := parse(text)) for node in ast.walk(tree)
    ]
    imported = (alias.name for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names)
    return {*imported, *(node.id for node in nodes if isinstance(node, ast.Name))}


def _filling(new: str, old: str, *, in_prose: bool) -> str:
    if new == old or _only_says_unchanged(new, in_prose):
        return old
    if note := _note_of_omission(new, old, in_prose):
        raise _not_whole(f"leaves something out at {note!r}")
    return new


def _not_whole(how: str) -> CandidateError:
    return unparsed(f"the new version {how}: write all of it, including the parts that stay the same")


def _is_note(line: str, in_prose: bool) -> bool:
    return bool(_ASIDE.fullmatch(line) if in_prose else _COMMENT.match(line) or _DOTS.match(line))


def _only_says_unchanged(text: str, in_prose: bool) -> bool:
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if len(text) > _LONGEST_NOTE or not all(_is_note(line, in_prose) for line in lines):
        return False
    return not lines or bool(_SAYS_SAME.search(text)) or any(map(_is_dots, lines))


def _is_dots(line: str) -> bool:
    return bool(_DOTS.search(line)) and not re.search(r"\w", line)


def _note_of_omission(new: str, old: str, in_prose: bool) -> str | None:
    """A new comment that stands where the old text should."""
    had = {line.strip() for line in old.split("\n")}
    names_a_loss, ends_a_body = None, None
    gone = definitions(old) - definitions(new)
    for line, below in pairwise([*filter(str.strip, new.split("\n")), ""]):
        note = line.strip()
        if note in had or len(note) > _LONGEST_NOTE or not _is_note(note, in_prose):
            continue
        signs = _SAYS_SAME.search(note), _SAYS_REST.search(note), _OPENS_WITH_DOTS.match(note)
        if all(signs[:2]) if in_prose else signs[2] and any(signs[:2]):
            return note
        # "Unchanged" alone may only describe the code below it, so it takes a loss to tell.
        if not in_prose and (signs[0] or _is_dots(note)):
            names_a_loss = names_a_loss or (note if gone.intersection(re.findall(r"\w+", note)) else None)
            is_last = below.strip() in ("", "pass", "...") or _depth(below) < _depth(line)
            ends_a_body = ends_a_body or (note if is_last or _is_dots(note) else None)
    return names_a_loss or (
        ends_a_body if ends_a_body and (gone or _code_size(new) < _code_size(old)) else None
    )


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _code_size(text: str) -> int:
    return sum(len(line) for line in map(str.strip, text.split("\n")) if not _is_note(line, in_prose=False))


def _lost(new: str, old: str) -> set[str]:
    """If a program has lost a definition, the names that it uses and only its old version bound."""
    if definitions(old) <= definitions(new) or not (tree := parse(new)):
        return set()
    bound = _bound(ast.walk(tree))
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return set() if "*" in bound else (used & _globals(old)) - bound - vars(builtins).keys()


@functools.lru_cache(maxsize=8)
def _globals(program: str) -> frozenset[str]:
    body = tree.body if (tree := parse(program)) else []
    imported = (node.names for node in body if isinstance(node, ast.Import | ast.ImportFrom))
    assigned = (node.targets for node in body if isinstance(node, ast.Assign))
    return frozenset(_bound(chain(body, *imported, *assigned)))


def _bound(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif name := getattr(node, "asname", "") or getattr(node, "name", "") or getattr(node, "arg", ""):
            names.add(name.partition(".")[0])
    return names
