"""Finding the answer in what a chat model says. Whichever kind of edit it was asked for, either is taken."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ulmus.core import bundle, fences, reasoning
from ulmus.core.errors import CUT_OFF, unparsed
from ulmus.core.fences import Block
from ulmus.core.model import Reply
from ulmus.core.records import Individual
from ulmus.edits import choice, frozen, omissions, search_replace
from ulmus.edits.python import parse

_INTRODUCES_AN_EXAMPLE = re.compile(r"\b(form|format|template|example|like (this|so))\W*\Z", re.IGNORECASE)
# How a reply begins, or what it holds, when it talks to the asker and is not the text that was asked for.
_IS_TALK = re.compile(
    r"\A\W*(i\W?(m|am) (\w+ )?(sorry|afraid|unable|not able)|i (can\W?(no)?t|won\W?t|will not|must decline"
    r"|apologi[sz]e|would rather|don\W?t|do not|need more)|sorry|(my )?apologies|unfortunately|sure|certainly"
    r"|of course|here\W?(s|is|are)|looking at|as an ai)\b"
    r"|\b(the|an?|this|that|your) (\w+ )?instruction (was|is|would|could|should|seems)\b",
    re.IGNORECASE,
)
_UNCLOSED = (
    "the reply has a fenced block that is not closed, or whose end is unclear: give the answer in one block, "
    "and if it holds fences of its own, open and close the block with more backticks than they have"
)
_PART_OUTSIDE = (
    "part of the text seems to stand outside the fenced block: give all of it in one block, "
    "opened and closed with more backticks than any fence inside it"
)


def said_in(reply: Reply) -> str:
    """Without reasoning, and with Unix line ends."""
    return reasoning.without_reasoning(reply.text.replace("\r\n", "\n"))


def child_in(reply: Reply | str, parent: Individual | str, language: str) -> str:
    """The new version of the parent in a model's reply: a fenced block, or SEARCH/REPLACE edits applied.

    Raises `CandidateError`, with advice for the model, unless the reply holds one whole child.
    """
    reply = Reply(reply) if isinstance(reply, str) else reply
    parent = parent if isinstance(parent, str) else parent.genome
    text, cut_off = said_in(reply), reply.finish == "length"
    old = bundle.split(parent)
    if search_replace.has_blocks(text) and not _only_shows_edits(text, parent, language):
        if cut_off:  # more blocks may have been to come
            raise unparsed(CUT_OFF)
        return search_replace.apply(text, parent, language)
    blocks = _answers(text, parent, language, cut_off)
    new = {} if "" in old else choice.new_files(blocks, old, language)
    new = new or {"": choice.new_version(blocks, parent, language)}
    if cut_off and not _is_complete(new, blocks, parent):
        raise unparsed(CUT_OFF)
    # End as the parent does, so that a mere copy is seen to be a duplicate.
    new = {name: ending_like(old.get(name, ""), content) for name, content in new.items()}
    changed = {name for name, content in new.items() if content != old.get(name)}
    if changed and changed <= old.keys() - frozen.open_files(parent):
        raise unparsed(frozen.refusal(parent))
    return omissions.whole(bundle.join(new), parent, language)


def text_in(reply: Reply, old: str = "") -> str:
    """The likeliest fenced block, or else a bare text. `old` is what the text is a new version of."""
    said, cut_off = said_in(reply), reply.finish == "length"
    blocks = closed_blocks(said, "text", cut_off=cut_off)
    _refuse_a_part(said, blocks, old)
    if blocks:
        text = choice.new_version([_unwrapped(block, old, "text") for block in blocks], old, "text")
    elif _IS_TALK.search(said) and not _IS_TALK.search(old) and not cut_off:
        raise unparsed("the reply has no fenced block, and talks about the text instead of giving it alone")
    else:
        text = said
    if cut_off and not (blocks and _is_whole(text, old, old)):
        raise unparsed(CUT_OFF)
    if not text.strip():
        raise unparsed("the reply is empty")
    return text.strip()


def closed_blocks(said: str, language: str, *, cut_off: bool) -> list[Block]:
    """Those that hold something. Raises `CandidateError` if the answer may be in one that is not closed."""
    blocks = fences.blocks(said, language, cut_off=cut_off)
    if blocks and not (last := blocks[-1]).closed and (cut_off or last.text.strip()):
        is_aside = len(blocks) > 1 and choice.is_aside(last, language) and "```" not in last.text
        if not is_aside:
            raise unparsed(CUT_OFF if cut_off else _UNCLOSED)
    return [block for block in blocks if block.closed and block.text.strip()]


def ending_like(parent: str, child: str) -> str:
    return child.rstrip() + parent[len(parent.rstrip()) :]


def _only_shows_edits(text: str, parent: str, language: str) -> bool:
    """Whether the SEARCH lines belong to a new version, as in a prompt that explains the format."""
    blocks = fences.blocks(text, language)
    holding = [block for block in blocks if search_replace.has_blocks(block.text)]
    if len(holding) != 1 or search_replace.has_blocks(
        text[: holding[0].span[0]] + text[holding[0].span[1] :]
    ):
        return False
    if language == "python":
        return bool(parse(holding[0].text))
    around = _telling_lines(search_replace.without_blocks(holding[0].text))
    return search_replace.has_blocks(parent) and not around.isdisjoint(_telling_lines(parent))


def _answers(text: str, parent: str, language: str, cut_off: bool) -> list[Block]:
    """The blocks that may hold the child."""
    if not cut_off and language == "python" and re.search(r"(?m)^(def|class) ", text) and parse(text):
        return [Block(text, "", closed=True)]
    names = bundle.spans(parent)
    is_mixed = language == "python" and any(name and not name.endswith(".py") for name in names)
    blocks = closed_blocks(text, "" if is_mixed else language, cut_off=cut_off)
    if not blocks:
        missing = (
            "the reply has no edit and no closed, fenced block" if text.strip() else "the reply is empty"
        )
        raise unparsed(CUT_OFF if cut_off else missing)
    if "" in names:
        blocks = [_unwrapped(block, parent, language) for block in blocks]
    if all(block.language in fences.DIFF - {language} for block in blocks):
        raise unparsed("the reply is a diff, and has to be SEARCH/REPLACE blocks or a whole new version")
    if (
        "" in names
        and language == "python"
        and all(block.language in choice.SHELL and not parse(block.text) for block in blocks)
    ):
        raise unparsed("the reply has only commands, and no new version")
    if language in fences.PROSE:
        _refuse_a_part(text, blocks, parent)
    return blocks


def _unwrapped(block: Block, parent: str, language: str) -> Block:
    """Some models fence their whole message, or fence the answer twice."""
    inner = fences.blocks(block.text, language) if block.language in {"", *fences.PROSE} else []
    if len(inner) != 1 or not inner[0].closed or "```" in parent:
        return block
    is_alone = not (inner[0].lead + block.text[inner[0].span[1] :]).strip()
    is_the_program = block.language and language not in fences.PROSE and inner[0].language == language
    if is_the_program or (is_alone and inner[0].language in {language, *fences.PROSE}):
        return replace(inner[0], lead=block.lead, span=block.span)
    return block


def _refuse_a_part(said: str, blocks: Sequence[Block], old: str) -> None:
    """A text that comes with no fence around it may hold a block, which is then not the answer."""
    if not blocks:
        return
    outside = "".join(block.lead for block in blocks) + said[blocks[-1].span[1] :]
    lines = _telling_lines(old)
    kept_outside, kept_inside = (
        sum(map(len, lines & _telling_lines(part)))
        for part in (outside, "\n".join(block.text for block in blocks))
    )
    last = blocks[-1]
    is_small = (
        len(blocks) == 1 and len(outside.strip()) > 2 * len(last.text) and last.language not in fences.PROSE
    )
    lead = choice.last_line(last.lead)
    is_announced = not lead or choice.NEW.search(lead)
    is_example = (2 * len(last.text) < len(old) and not is_announced) or _INTRODUCES_AN_EXAMPLE.search(lead)
    if kept_outside > kept_inside or (is_small and is_example):
        raise unparsed(_PART_OUTSIDE)


def _telling_lines(text: str) -> set[str]:
    return {line.strip() for line in text.split("\n") if re.search(r"\w", line) and "```" not in line}


def _is_complete(new: dict[str, str], blocks: Sequence[Block], parent: str) -> bool:
    """Whether what stands before a cut is the answer, and not a piece that the model discussed on its way."""
    if "" not in new:  # unless they come in one block, as was asked, more files may have been to come
        is_one = len(blocks) == 1 and bundle.headers_in(blocks[0].text)
        return bool(is_one) or new.keys() >= frozen.open_files(parent).keys()
    return _is_whole(new[""], parent, frozen.open_text(parent))


def _is_whole(text: str, parent: str, old: str) -> bool:
    return text.strip() not in parent and 2 * len(text.strip()) >= len(old.strip())
