"""Diff mutation (OpenELM section 4.1): a file and a commit message in, and a unified diff out."""

import re
from random import Random

from ulmus.core import fences
from ulmus.core.errors import CUT_OFF, unparsed
from ulmus.core.model import Reply, Request, Slot
from ulmus.core.operator import Asking, Brief, Parents
from ulmus.core.reasoning import without_reasoning
from ulmus.edits import frozen, unified
from ulmus.edits.answers import closed_blocks
from ulmus.edits.commits import MESSAGES, diff_prompt, hunks_of
from ulmus.operators.briefing import layout
from ulmus.operators.prompts import room_for
from ulmus.operators.span import filling, open_gaps

_LINE_TOKENS = 120
_CONTEXT = 2  # lines before and after an aimed edit
_CHAT = (
    "The user gives a file's name after <NME>, its text after <BEF> and a commit message after <MSG>. "
    "Reply with that commit as a unified diff in a fenced block, with some lines of context in each hunk."
)


def diff(parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
    genome = parents[0].genome
    name, (start, end) = rng.choice(list(frozen.open_files(genome).items()))
    text, aim = genome[start:end], brief.aim or ("none" if brief.instructed else "lines")
    prompt = diff_prompt(name or brief.filename, text, brief.instruction or rng.choice(MESSAGES))
    chat = brief.instructed and aim != "lines"
    header, form = ("", ()) if aim == "none" else _aimed(genome, start, text, brief, rng)

    if aim == "lines":
        reply = yield Request(f"{prompt} {header}\n", form=form, max_tokens=_LINE_TOKENS)
    else:
        reply = yield Request(
            f"{prompt} {header}".rstrip(),
            "".join(f"{part}\n\n" for part in (brief.description, layout(genome), _CHAT) if part and chat),
            chat=chat,
            stop=() if chat else (r"\n[^-+@\\ \n]",),  # a line that no hunk has
            ends=() if chat else ("\n<NME>",),
            max_tokens=room_for(text),
            temperature=0.8,
            top_p=0.95,
        )
    if reply.finish == "length" and not chat:
        raise unparsed(CUT_OFF)
    said = _diff_in(reply) if chat else header + "\n" + reply.text.removeprefix("\n")
    return genome[:start] + unified.apply(said.lstrip(), text) + genome[end:]


def _diff_in(reply: Reply) -> str:
    """Join a reply's hunks into one diff. A block whose lines a later one also changes is a draft."""
    said, cut_off = without_reasoning(reply.text), reply.finish == "length"
    blocks = fences.blocks(said, "diff")
    if not cut_off and (not blocks or unified.has_hunks(blocks[0].lead)):  # any fence is the file's own
        return said
    diffs = [
        block.text for block in closed_blocks(said, "diff", cut_off=cut_off) if unified.has_hunks(block.text)
    ]
    if cut_off and len(diffs) != 1:
        raise unparsed(CUT_OFF)
    removed = [set(re.findall(r"(?m)^-(?!-- ).*\w.*", diff)) for diff in diffs]
    final = [
        diff
        for n, diff in enumerate(diffs)
        if all(removed[n].isdisjoint(later) for later in removed[n + 1 :])
    ]
    return "".join(hunks_of(diff) if n else diff for n, diff in enumerate(final)) or said


def _aimed(
    genome: str, start: int, text: str, brief: Brief, rng: Random
) -> tuple[str, tuple[str | Slot, ...]]:
    """The header of a hunk about one line, and its body with a gap in the new line."""
    lines = text.removesuffix("\n").split("\n")
    gaps = open_gaps(genome, start, text, brief)
    row = rng.choice(list(gaps))
    first, old = max(0, row - _CONTEXT), lines[row]
    before = "".join(f" {line}\n" for line in lines[first:row])
    extent = f"{first + 1},{min(len(lines), row + 1 + _CONTEXT) - first}"
    opening, slot, rest = filling(old, gaps[row], brief, rng)
    return f"@@ -{extent} +{extent} @@", (f"{before}-{old}\n+{opening}", slot, rest)
