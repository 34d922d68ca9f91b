"""Choosing the fenced block that holds a new version, among drafts, quotations, examples and output."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ulmus.core import bundle, fences
from ulmus.core.errors import CandidateError, unparsed
from ulmus.core.fences import Block
from ulmus.edits import frozen, markers, omissions
from ulmus.edits.omissions import definitions, is_prose, language_of

SHELL = frozenset({"bash", "sh", "shell", "console"})
_OUTPUT = frozenset({"text", "txt", "plaintext", "output", "json", "pycon", "diff"})
# What the line above a block may call it.
_EXAMPLE = re.compile(r"\b(examples?|sample|usage|outputs?|e\.g|(use|run|call) it)\b", re.IGNORECASE)
_OLD = re.compile(r"^\W*(the )?(before|original|old|current|previous)( \w+)?\W*$|\bwas:\W*$", re.IGNORECASE)
NEW = re.compile(r"\b(new|improved|revised|rewritten|shorter|version)\b|^\W*after\W*$", re.IGNORECASE)
_FINAL = re.compile(r"\b(corrected|oops|wait|final (version|answer|program|code|text))\b", re.IGNORECASE)
_COMMENT_WITH_A_NAME = re.compile(
    r"\s*(?:#|//|/\*|--|<!--)[ \t]*(?:file:[ \t]*)?([\w./-]+)[ \t*/>-]*\n", re.I
)
_MOST_BLOCKS = 24  # the longest are compared with each other


class _Version(NamedTuple):
    """A block that may be the new version."""

    block: Block
    squeezed: str  # its text, whatever its white space
    defined: frozenset[str]  # of the parent's functions and classes
    kept: float  # the share of the parent's words

    @property
    def lead(self) -> str:
        return last_line(self.block.lead)


def is_aside(block: Block, language: str) -> bool:
    """Whether its label is that of a command or of what a program prints."""
    return block.language in (SHELL | _OUTPUT) - (fences.PROSE if language in fences.PROSE else {language})


def last_line(lead: str) -> str:
    return lead.rstrip().rpartition("\n")[2][-300:]


def new_version(blocks: Sequence[Block], parent: str, language: str) -> str:
    """Of one file. Each rule narrows the choice, unless it would leave nothing."""
    if len(blocks) == 1:
        return blocks[0].text
    old = frozen.open_text(parent)
    names, words = frozenset[str]() if is_prose(parent, language) else definitions(old), _words(old)
    longest = sorted(blocks, key=lambda block: len(block.text))[-_MOST_BLOCKS:]
    versions = [
        _Version(block, _squeezed(block.text), names & definitions(block.text), _share(words, block.text))
        for block in sorted(longest, key=lambda block: block.span)
    ]
    left = _without_quotations(_akin(versions, language), parent)
    left = _prefer(_without_examples(left), lambda one: _is_whole(one.block.text, parent, language))
    chosen = _last_long_one(left)
    for other in versions:
        is_a_part = other.block.span > chosen.block.span or other.squeezed not in _squeezed(parent)
        if other.defined and other.defined.isdisjoint(chosen.defined) and is_a_part:
            raise unparsed("the new version is spread over several blocks: give all of it in one")
    return chosen.block.text


def _prefer(versions: list[_Version], is_likely: Callable[[_Version], object]) -> list[_Version]:
    return list(filter(is_likely, versions)) or versions


def _akin(versions: list[_Version], language: str) -> list[_Version]:
    """Those that define something that the parent does, and are in its language or much like it."""
    labels = next((labels for labels in (fences.PROSE, fences.PYTHON) if language in labels), {language})
    versions = _prefer(versions, lambda one: one.block.language not in fences.DIFF)
    versions = _prefer(versions, lambda one: one.defined)
    return _prefer(versions, lambda one: one.block.language in {"", *labels} or one.kept > 0.5)


def _without_quotations(versions: list[_Version], parent: str) -> list[_Version]:
    """A copy of the parent that ends the reply is the answer, unless there is anything else of its size."""
    copy = _squeezed(parent)
    if versions[-1].squeezed == copy and all(2 * len(one.squeezed) <= len(copy) for one in versions[:-1]):
        return versions[-1:]
    versions = _prefer(versions, lambda one: one.squeezed not in copy)
    return _prefer(versions, lambda one: not _OLD.search(one.lead))


def _without_examples(versions: list[_Version]) -> list[_Version]:
    """Where no definitions tell them from the answer, their words or their introduction may."""
    if versions[0].defined:
        return versions
    if (most := max(one.kept for one in versions)) >= 0.5:
        versions = [one for one in versions if 3 * one.kept > most]
    first = versions[0]
    return [
        one
        for one in versions
        if one is first
        or one.kept >= max(0.5, first.kept)
        or NEW.search(one.lead)
        or not _EXAMPLE.search(one.lead)
    ]


def _last_long_one(versions: list[_Version]) -> _Version:
    """Drafts come before the answer, and excerpts of it after."""
    left = _from_the_last(versions, _FINAL)
    texts = {one.squeezed for one in left}
    left = [one for one in left if not any(one.squeezed in text for text in texts - {one.squeezed})]
    left = _prefer(left, lambda one: markers.count(one.block.text))
    most = max(len(one.defined) for one in left)
    left = _from_the_last(_prefer(left, lambda one: 2 * len(one.defined) > most), NEW)
    longest = max(len(one.squeezed) for one in left)
    return _prefer(left, lambda one: 2 * len(one.squeezed) > longest)[-1]


def _from_the_last(versions: list[_Version], called: re.Pattern[str]) -> list[_Version]:
    return versions[max((at for at, one in enumerate(versions) if called.search(one.lead)), default=0) :]


def new_files(blocks: Sequence[Block], old: dict[str, str], language: str) -> dict[str, str]:
    """Of a genome of several files. Those under a header come before those that are only spoken of."""
    headed: dict[str, list[Block]] = {}
    named: dict[str, list[Block]] = {}
    for block in blocks:
        files = bundle.split(block.text.lstrip("\n"))
        if "" not in files:
            for name, text in files.items():
                headed.setdefault(name, []).append(Block(text, block.lead, True, span=block.span))
        elif found := _as_a_file(block, old, language):
            named.setdefault(found[0], []).append(found[1])
    return {
        name: new_version(versions, old.get(name, ""), language_of(name, language))
        for name, versions in (named | headed).items()
    }


def _as_a_file(block: Block, old: dict[str, str], language: str) -> tuple[str, Block] | None:
    """The file that a block with no header is a version of, and the block without a comment that names it."""
    comment = _COMMENT_WITH_A_NAME.match(block.text)
    if comment and (names := _files_in(comment[1], old)):
        text = block.text if old[names[0]].startswith(comment[0]) else block.text[comment.end() :]
        return names[0], Block(text, block.lead, True, block.language, block.span)
    if names := _files_in(block.info, old):
        return names[0], block
    heading = next(filter(_is_heading, reversed(block.lead[-2000:].split("\n"))), "")
    if len(names := _files_in(heading, old)) == 1 and not is_aside(block, language_of(names[0], language)):
        is_next = heading.strip() == last_line(block.lead).strip()
        if is_next or _likeness(block.text, old[names[0]]):
            return names[0], block
    # A sentence may name a file only to say how it is run, or what it prints.
    has = definitions(block.text)
    names = _files_in(last_line(block.lead), old) or [
        name for name, text in old.items() if has and has >= definitions(text) != set()
    ]
    name = max(names, key=lambda name: _likeness(block.text, old[name]), default="")
    if name and _likeness(block.text, old[name]) and _squeezed(block.text) not in _squeezed(old[name]):
        return name, block
    return None


def _is_heading(line: str) -> bool:
    return (
        bool(re.match(r"#+ |\*\*.*\*\*\W*$", line)) or len(set(bundle.names_in(line.lower())) - {"file"}) == 1
    )


def _files_in(line: str, old: dict[str, str]) -> list[str]:
    """Those that it names, by a path or by an end of one that no other file has."""
    matches = (
        [word] if word in old else [name for name in old if name.endswith(f"/{word}")]
        for word in bundle.names_in(line[:300])
    )
    return [names[0] for names in matches if len(names) == 1]


def _likeness(text: str, old: str) -> float:
    """The share of the old definitions that the text has, or else of the old words. 0 if it is unrelated."""
    if names := definitions(old):
        return len(names & definitions(text)) / len(names)
    share = _share(words, text) if (words := _words(old)) else 1.0
    return share if share >= 0.25 else 0.0


def _is_whole(text: str, parent: str, language: str) -> bool:
    try:
        omissions.whole(text, parent, language)
    except CandidateError:
        return False
    return True


@functools.lru_cache(maxsize=32)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d]\w*", text.lower()))


def _share(words: frozenset[str], text: str) -> float:
    return len(words & _words(text)) / max(1, len(words))


@functools.lru_cache(maxsize=32)
def _squeezed(text: str) -> str:
    return " ".join(text.split())
