"""Finding the child in what a chat model says. Whichever kind of edit it was asked for, either is taken."""

import re
from collections.abc import Sequence

from ulmus.core import bundle, reasoning
from ulmus.core.errors import unparsed
from ulmus.core.model import Reply
from ulmus.edits import fences, frozen, search_replace
from ulmus.edits.python import parse

# Blocks that say how to run the child, or what it gives.
_ASIDES = {"bash", "sh", "shell", "console", "text", "output", "json", "diff"}
CUT_OFF = "the reply was cut off at the limit on tokens (max_tokens)"


def child_in(reply: Reply, parent: str, language: str) -> str:
    text = reasoning.without_reasoning(reply.text.replace("\r\n", "\n"))
    cut_off = reply.finish == "length"
    if search_replace.has_blocks(text):
        child = search_replace.apply(text, parent)
        if cut_off:  # more blocks may have been to come
            raise unparsed(CUT_OFF)
        return child
    blocks = [block for block in fences.blocks(text) if block.text.strip()]
    if cut_off and not (blocks and blocks[-1].closed):
        raise unparsed(CUT_OFF)
    blocks = [block for block in blocks if block.closed]
    if "" in bundle.spans(parent):
        blocks = [block for block in blocks if block.language not in _ASIDES - {language}] or blocks
    if not blocks and not _is_bare_program(text, language):
        raise unparsed(
            "the reply has no edit and no closed, fenced block" if text.strip() else "the reply is empty"
        )
    if blocks and all(block.language in ("diff", "patch") for block in blocks):
        raise unparsed("the reply is a diff, and has to be SEARCH/REPLACE blocks or a whole new version")
    # A copy of the parent is a quotation if something follows it.
    copy = parent.strip()
    blocks = [block for block in blocks[:-1] if block.text.strip() != copy] + blocks[-1:]
    old = bundle.split(parent)
    new = _files(blocks or [fences.Block(text, "", closed=True)], old)
    if language == "text" and "```" not in parent and any("```" in text for text in new.values()):
        raise unparsed("the reply has a fenced block that is not closed before the next")
    # End as the parent does, so that a mere copy is seen to be a duplicate.
    return bundle.join({name: ending_like(old.get(name, ""), content) for name, content in new.items()})


def _is_bare_program(text: str, language: str) -> bool:
    return language == "python" and bool(re.search(r"^(def|class) ", text, re.MULTILINE) and parse(text))


def _files(blocks: Sequence[fences.Block], old: dict[str, str]) -> dict[str, str]:
    files: dict[str, str] = {}
    if "" not in old:
        for block in blocks:
            words = bundle.names_in(block.lead.strip().rpartition("\n")[2])
            name = next((word for word in words if word in old), "")
            files |= {found or name: text for found, text in bundle.split(block.text.lstrip("\n")).items()}
        files.pop("", None)
    return files or {"": _likeliest([block.text for block in blocks])}


def _likeliest(texts: Sequence[str]) -> str:
    """A draft comes before the answer, and an example of its use is much shorter."""
    texts = [text for text in texts if frozen.START in text] or texts
    longest = max(map(len, texts))
    return next(text for text in reversed(texts) if 2 * len(text) > longest)


def ending_like(parent: str, child: str) -> str:
    return child.rstrip() + parent[len(parent.rstrip()) :]
