"""What a model is told to do with a parent: the user's words, or words that evolve (OpenELM section 6.3)."""

import re
from collections.abc import Sequence
from random import Random

from ulmus.core.commands import MAX_INSTRUCTION
from ulmus.core.errors import UlmusError, unparsed
from ulmus.core.fences import fenced
from ulmus.core.model import Request, Slot
from ulmus.core.operator import Asking, Brief, Parents
from ulmus.core.records import Individual
from ulmus.core.scripts import call_part
from ulmus.core.secrets import masked
from ulmus.core.task import Instruction
from ulmus.edits.answers import text_in
from ulmus.operators.prompts import room_for

_FIRST = "Change it so that it scores better."
_LINE = r"[A-Za-z][^\n]{4,%d}[^\s]"
_REWORDINGS = (
    ("Make it faster.", "Remove the slowest step, and keep the rest as it is."),
    ("Fix the mistakes.", "Find the one number that is most wrong, and correct it."),
    ("Try something new.", "Make a bold change, so that it works in quite another way."),
    ("Improve the design.", "Add one small part that helps."),
)


def choose(given: Instruction, parent: Individual, rng: Random, *, inherited: bool) -> str:
    """Choose a child's instruction. An inherited one made the parent, or is the variant that it carries."""
    if inherited and parent.instruction:
        return rng.choice([parent.instruction, parent.variant or parent.instruction])
    if not callable(given):
        return masked(rng.choice(given or [_FIRST if inherited else ""]))
    instruction: object = call_part(f"For individual {parent.id}, the function `instruction`", given, parent)
    if not isinstance(instruction, str):
        raise UlmusError(f"The function `instruction` returned {instruction!r:.60}. Make it return a text.")
    return masked(instruction)


def reword(parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
    """Asks for another wording of the instruction. It is run as an operator is, though it makes no child."""
    instruction = brief.instruction
    if brief.instructed:
        wording = yield from ask_for_text(
            f"A model gets this instruction when it edits a solution:\n\n{fenced(instruction, 'text')}\n\n"
            "Write a different instruction, in one or two sentences, that may lead to better edits.",
            brief.description,
            old=instruction,
        )
    else:
        wording = yield from ask_by_example("Instruction", "Another instruction", _REWORDINGS, instruction)
    return wording[:MAX_INSTRUCTION]


def ask_for_text(prompt: str, about: str = "", *, old: str = "") -> Asking[str]:
    """Asks a chat model for a text. `old` is the text in the prompt of which the answer is a new version."""
    request = Request(
        f"{prompt} Reply with it alone, in a fenced block.",
        f"{about}\n\n" if about else "",
        chat=True,
        max_tokens=room_for(prompt),
        temperature=0.9,
        top_p=0.95,
    )
    return text_in((yield request), old)


def ask_by_example(before: str, after: str, pairs: Sequence[tuple[str, str]], text: str) -> Asking[str]:
    """Shows a model that only continues some pairs under two labels, then a text that lacks its partner."""
    shown = "".join(f"{before}: {old}\n{after}: {new}\n\n" for old, new in pairs)
    line = " ".join(text.split())
    return ask_for_line(f"{before}: {line}\n", f"{after}: ", shown, unlike=line)


def ask_for_line(prompt: str, cue: str, preamble: str = "", *, unlike: str = "") -> Asking[str]:
    """Asks for one line after the cue, which is no copy of `unlike`."""
    longest = 120 + 3 * len(unlike) // 2
    slot = Slot(_LINE % longest + rf"(?<!\A{re.escape(unlike)})")
    reply = yield Request(prompt, preamble, form=(cue, slot, "\n"), max_tokens=longest, temperature=0.75)
    if not reply.text.endswith("\n"):
        raise unparsed("the reply has no whole line")
    return reply.text.removeprefix(cue).strip()
