"""Markdown code fences, around text that may hold fences of its own.

CommonMark ends a block at the first fence that is long enough, but models nest fences of one length. So the
fences are paired here, and a block whose end is in doubt is not closed. A CommonMark parser reads the text of
a block that opens behind a quote mark or a bullet.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from ulmus.core import bundle

PROSE = frozenset({"text", "txt", "plaintext", "markdown", "md"})
PYTHON = frozenset({"python", "python3", "py"})
DIFF = frozenset({"diff", "patch"})

# Python's comments and strings. A long string that never ends takes the rest of the text.
PYTHON_ASIDE = re.compile(
    r"""(?P<comment>\#[^\n]*)"""
    r"""|(?P<long>(?P<quote>"{3}|'{3})(?:[^\\"']++|\\.?|(?!(?P=quote))["'])*+(?:(?P=quote)|\Z))"""
    r"""|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?""",
    re.DOTALL,
)

_ASIDE_OR_FENCE = re.compile(rf"{PYTHON_ASIDE.pattern}|```|~~~", re.DOTALL)  # a scan ends at the fence
_LINE = re.compile(r"^(.*?)(`{3,}|~{3,})(.*)\n?", re.MULTILINE)
_MARGIN = re.compile(r"[ \t]*+(?:>[ \t]*+|(?:[-+*]|\d{1,9}[.)])[ \t]++){0,4}")
_LABEL = re.compile(r"[\w+#-]*")
_DEFINED = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)
_MAX_FENCES = 2000  # in one reply


@dataclass(frozen=True)
class Block:
    text: str
    lead: str  # what stands between it and the block before
    closed: bool  # False too if it cannot be told which fence closes it
    language: str = ""
    span: tuple[int, int] = (0, 0)  # in the reply, with its fences
    info: str = ""  # all that follows its opening fence, which may name a file


@dataclass(frozen=True)
class _Fence:
    start: int
    end: int
    margin: str  # indentation, quote marks and bullets
    run: str
    info: str
    above: str  # the lines beside it, stripped
    below: str
    is_last: bool  # only white space follows it
    glued: bool  # it ends a line of prose, so it can only open a block

    @property
    def depth(self) -> int:
        return len(self.margin.expandtabs(4))

    @property
    def is_bare(self) -> bool:
        return not (self.info or self.glued or self.margin.strip("> \t"))

    @property
    def looks(self) -> Literal["opening", "closing", "either"]:
        """Guess what a fence does. A block follows a blank line or a colon, and starts with no blank line."""
        if not self.is_bare:
            return "opening"
        if not self.below:
            return "closing"
        return "opening" if not self.above or self.above.rstrip("*_").endswith(":") else "either"


def fence_for(text: str) -> str:
    """A run of backticks longer than any in the text."""
    return "`" * max([3, *(len(run) + 1 for run in re.findall("```+", text))])


def fenced(text: str, language: str) -> str:
    fence = fence_for(text)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def blocks(text: str, language: str = "text", *, cut_off: bool = False) -> list[Block]:
    """The outermost blocks. Only the last can be open, and then it runs to the end of the text.

    `language` is that of a block with no label. With `cut_off`, more fences may have been to come.
    """
    fences = list(islice(_fences(text), _MAX_FENCES + 1))
    if len(fences) > _MAX_FENCES:
        return [
            Block(text[fences[0].end :], text[: fences[0].start], False, "", (fences[0].start, len(text)))
        ]
    found: list[Block] = []
    after, strings_end = 0, True
    for number, opening in enumerate(fences):
        if opening.start < after or not _can_open(opening, fences[number + 1 : number + 2]):
            continue
        label = _label(opening)
        rivals = _rivals(opening, fences[number + 1 :], cut_off)
        kind = label or language
        is_python = kind in PYTHON and strings_end
        first = _first_outside_strings(text, opening, rivals) if is_python else None
        end = first.start if first else len(text)
        if is_python and (first or cut_off) and _is_python_alone(text[opening.end : end]):
            closing = first if first and first.is_bare else None
        elif kind in DIFF:  # whose own lines start with a mark
            closing = next((fence for fence in rivals if fence.is_bare), None)
        else:
            strings_end &= not is_python or bool(first)  # the quotes of a broken program say nothing
            closing = _partner(rivals, is_prose=kind in PROSE or bool(first), cut_off=cut_off)
        content = _content(text, opening, closing) if closing else None
        lead = text[after : opening.start + len(opening.above) * opening.glued]
        if closing and content is not None:
            after = closing.end
        elif not cut_off and (glued := _glued_end(text, opening, kind)):
            content, after = text[opening.end : glued] + "\n", glued + len(opening.run)
        else:
            return [*found, Block(text[opening.end :], lead, False, label, (opening.start, len(text)))]
        found.append(Block(content, lead, True, label, (opening.start, after), opening.info))
    return found


def may_stop(reply: str, prompt: str) -> bool:
    """Whether a chat model that has just written a fence has surely finished its answer.

    Only of Python can that be told before the reply ends. A block that is a piece of the program in the
    prompt, or is much shorter and lacks some of its functions, may be a step on the way.
    """
    shown = next((block.text for block in blocks(prompt) if block.language == "python"), None)
    if shown is None or not (found := blocks(reply, cut_off=True)):
        return False
    last = found[-1]
    is_python = last.language in PYTHON and _is_python_alone(last.text)
    had, has = (set(_DEFINED.findall(text)) for text in (shown, last.text))
    is_whole = 2 * len(last.text) >= len(shown) or (bool(had) and had <= has and "..." not in last.text)
    return last.closed and is_python and is_whole and last.text.strip() not in shown


def _fences(text: str) -> Iterator[_Fence]:
    last = len(text.rstrip())
    for line in _LINE.finditer(text) if "```" in text or "~~~" in text else ():
        before, run, info = line[1], line[2], line[3].strip()
        glued = not _MARGIN.fullmatch(before)
        if run[0] in info or (glued and not _ends_a_sentence(before, run, info)):
            continue
        start, end = line.span()
        above = text[text.rfind("\n", 0, max(0, start - 1)) + 1 : start]
        below = text[end : text.find("\n", end) % (len(text) + 1)]
        marks = " \t\r\n" + ">" * (">" in before)
        above, margin = (before, "") if glued else (above.strip(marks), before)
        yield _Fence(start, end, margin, run, info, above, below.strip(marks), end >= last, glued)


def _ends_a_sentence(before: str, run: str, info: str) -> bool:
    return run[0] == "`" and bool(_LABEL.fullmatch(info)) and bool(info or before.rstrip().endswith(":"))


def _label(fence: _Fence) -> str:
    """The language that a fence names, as in `Python`, `python title="a"`, `python:a.py` or `{.python}`."""
    return re.split(r"[\s:,}]", fence.info.lstrip("{."))[0].lower()


def _can_open(fence: _Fence, following: Sequence[_Fence]) -> bool:
    """Whether a fence can open a block. A sentence may speak of one, and tildes also underline headings."""
    if fence.glued:
        return bool(fence.below) and all(one.is_bare for one in following)
    return fence.run[0] == "`" or bool(fence.info) or (fence.looks == "opening" and bool(following))


def _rivals(opening: _Fence, later: Sequence[_Fence], cut_off: bool) -> list[_Fence]:
    """The fences that may close the block, and those that open another with the same fence."""
    same: list[_Fence] = []
    ends = {fence.run: fence.start for fence in later if fence.is_bare}
    longer = None  # a block inside with a longer fence, which hides those that it holds
    for fence in later:
        if longer:
            longer = None if fence.is_bare and fence.run == longer else longer
        elif fence.run == opening.run:
            same += [fence] * (fence.depth <= opening.depth)
        elif fence.run.startswith(opening.run) and not fence.glued and ends.get(fence.run, 0) > fence.start:
            longer = fence.run
    if cut_off or any(fence.is_bare for fence in same):
        return same
    return [fence for fence in later if fence.run.startswith(opening.run) and fence.depth < opening.depth + 4]


def _is_python_alone(text: str) -> bool:
    return all(name.endswith(".py") for name in bundle.headers_in(text))


def _first_outside_strings(text: str, opening: _Fence, rivals: Sequence[_Fence]) -> _Fence | None:
    asides, start, end = _ASIDE_OR_FENCE.finditer(text, opening.end), 0, 0
    for fence in (fence for fence in rivals if not fence.glued):
        while end <= fence.start:
            start, end = aside.span() if (aside := next(asides, None)) else (len(text), len(text))
        if start >= fence.start:
            return fence
    return None


def _partner(rivals: Sequence[_Fence], *, is_prose: bool, cut_off: bool) -> _Fence | None:
    """The fence that closes the block, if the layout leaves no doubt."""
    depth = 0
    for number, fence in enumerate(rivals):
        ahead = rivals[number + 1 : number + 3]
        if fence.glued:
            depth += _can_open(fence, ahead[:1]) and (len(ahead) == 2 or cut_off)
        elif not fence.is_bare:
            if not depth and len(ahead) == 1 and ahead[0].is_bare and ahead[0].start == fence.end:
                return None if cut_off else ahead[0]  # a prompt that ends by opening a block
            depth += 1
        elif depth:
            depth -= 1
        elif not ahead:
            return fence if not cut_off or (fence.looks == "closing" and not fence.is_last) else None
        else:
            match fence.looks, ahead[0].looks:
                case ("closing", "opening"):
                    return fence
                case ("either", "opening") if not (is_prose and ahead[0].is_bare):
                    return fence
                case _ if not is_prose and (fence.looks == "closing" or ahead[0].start == fence.end):
                    return fence
                case ("opening", "closing" | "either") | ("either", "closing"):
                    depth = 1
                case _:
                    return None
    return None


def _glued_end(text: str, opening: _Fence, language: str) -> int | None:
    """Where the one fence that follows stands, if it ends the block's last line."""
    at = text.find(opening.run, opening.end)
    rest = text[at + len(opening.run) :]
    if at < 0 or opening.margin or text[at - 1] in " \t\n:" or opening.run in rest:
        return None
    return None if (rest if language in PROSE else rest.partition("\n")[0]).strip() else at


def _content(text: str, opening: _Fence, closing: _Fence) -> str | None:
    """A block's text without the margin of a list or a quotation. None if a line has left the quotation."""
    content = text[opening.end : closing.start]
    if not opening.margin.strip():
        lines = content.split("\n")
        if all(line.startswith(opening.margin) for line in lines if line.strip()):
            return "\n".join(line.removeprefix(opening.margin) for line in lines)
        return content
    from markdown_it import MarkdownIt  # few replies need it

    # Line ends and NUL stay as they are, and a longer fence hides the inner ones.
    parser = MarkdownIt("zero").enable(["blockquote", "list", "fence"]).disable("normalize")
    run = fence_for(content)
    first = parser.parse(f"{opening.margin}{run}\n{content}")
    inner = next((token for token in first if token.type == "fence"), None)
    return inner.content if inner and inner.map == [0, 1 + content.count("\n")] else None
