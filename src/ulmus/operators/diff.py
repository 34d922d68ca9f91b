"""Diff mutation (OpenELM section 4.1): a file and a commit message in, and a unified diff out."""

from random import Random

from ulmus.core import bundle
from ulmus.core.errors import unparsed
from ulmus.core.model import Reply, Request, Slot
from ulmus.core.operator import Kin, Question
from ulmus.core.reasoning import without_reasoning
from ulmus.core.task import Brief
from ulmus.edits import fences, unified
from ulmus.edits.commits import MESSAGES, diff_prompt
from ulmus.operators.briefing import layout
from ulmus.operators.prompts import room_for
from ulmus.operators.span import filling, open_gaps

_LINE_TOKENS = 120
_CONTEXT = 2  # lines before and after an aimed edit
_CHAT = (
    "The user gives a file's name after <NME>, its text after <BEF> and a commit message after <MSG>. "
    "Reply with that commit as a unified diff in a fenced block, with some lines of context in each hunk."
)


def diff(kin: Kin, brief: Brief, rng: Random) -> Question:
    genome = kin.parent.genome
    name, (start, end) = rng.choice(list(bundle.spans(genome).items()))
    text, aim = genome[start:end], brief.aim or ("none" if brief.instructed else "lines")
    prompt = diff_prompt(name or brief.filename, text, kin.instruction or rng.choice(MESSAGES))
    chat = brief.instructed and aim != "lines"
    header, form = ("", ()) if aim == "none" else _aimed(genome, start, text, brief, rng)

    def read(reply: Reply) -> list[str]:
        if reply.finish == "length":
            raise unparsed("the reply was cut off")
        said = _diff_in(reply.text) if chat else header + "\n" + reply.text.removeprefix("\n")
        return [genome[:start] + unified.apply(said.lstrip(), text) + genome[end:]]

    if aim == "lines":
        return Question(Request(f"{prompt} {header}\n", form=form, max_tokens=_LINE_TOKENS), read)
    request = Request(
        f"{prompt} {header}".rstrip(),
        "".join(f"{part}\n\n" for part in (brief.description, layout(genome), _CHAT) if part and chat),
        chat=chat,
        stop=() if chat else (r"\n[^-+@\\ \n]",),  # a line that no hunk has
        ends=() if chat else ("\n<NME>",),
        max_tokens=room_for(text),
        temperature=0.8,
        top_p=0.95,
    )
    return Question(request, read)


def _diff_in(reply: str) -> str:
    said = without_reasoning(reply)
    return next(
        (block.text for block in reversed(fences.blocks(said)) if unified.has_hunks(block.text)), said
    )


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
