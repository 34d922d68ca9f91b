"""Prompt mutation (OpenELM section 6.1): show the parent, then the start of a new version."""

import ast
import re
from random import Random

from ulmus.core.errors import CUT_OFF, unparsed
from ulmus.core.model import Request
from ulmus.core.operator import Asking, Brief, Parents
from ulmus.core.records import Individual
from ulmus.edits.frozen import is_open, open_spans
from ulmus.edits.python import Source, function_in
from ulmus.operators.prompts import note, room_for


def complete(parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
    parent = parents[0]
    if brief.language == "python":
        source = Source(parent.genome)
        functions = [f for f in source.functions() if is_open(source.text, source.start(f), source.end(f))]
        if functions:
            return (yield from _function(source, rng.choice(functions), brief))
    span = rng.choice(open_spans(parent.genome))
    if brief.language == "text" and span == (0, len(parent.genome)):
        return (yield from _text(parent, brief))
    return (yield from _block(parent.genome, *span, brief))


def _function(source: Source, function: ast.FunctionDef, brief: Brief) -> Asking[str]:
    start, end = source.start(function), source.end(function)
    header = f"def {function.name}({ast.unparse(function.args)}):"

    instruction = note(brief.instruction or f"A different and better version of {function.name}:", brief)
    request = Request(
        f"{source.text.rstrip()}\n\n\n{instruction}{header}",
        note(brief.description, brief),
        stop=(r"\n\S",),  # a line that is not indented
        ends=("\ndef ", "\nclass ", "\nif ", "\n#"),
        max_tokens=room_for(source.text[start:end]),
        temperature=0.9,
        top_p=0.98,
    )
    reply = yield request
    written = function_in(header, reply)
    return source.text[:start] + written + source.text[end:]


def _block(genome: str, start: int, end: int, brief: Brief) -> Asking[str]:
    """Ask for the open text again, up to the line that followed it."""
    following = genome[end:].strip("\n").partition("\n")[0]

    instruction = note(brief.instruction or "A different and better version:", brief)
    ends = (following or instruction.strip().partition("\n")[0],)
    request = Request(
        f"{genome.rstrip()}\n\n\n{instruction}{genome[:start]}",
        note(brief.description, brief),
        stop=tuple(map(re.escape, ends)),
        ends=ends,
        max_tokens=room_for(genome[start:end]),
        temperature=0.9,
        top_p=0.98,
    )
    reply = yield request
    if reply.finish == "length" or not reply.text.strip():
        raise unparsed(CUT_OFF if reply.text.strip() else "the reply was empty")
    old = genome[start:end]
    return genome[:start] + reply.text.rstrip() + old[len(old.rstrip()) :] + genome[end:]


def _text(parent: Individual, brief: Brief) -> Asking[str]:
    wish = f". {brief.instruction}" if brief.instruction else ", different and better:"
    request = Request(
        f"Version 1:\n{parent.genome.strip()}\n\nVersion 2{wish}\n",
        note(brief.description, brief),
        stop=(r"\nVersion \d", *([] if "\n\n" in parent.genome.strip() else [r"(?<=\S)\n\n"])),
        ends=("\nVersion 3",),
        max_tokens=room_for(parent.genome),
        top_p=0.98,
    )
    reply = yield request
    # A model that only continues may never end, so a user may end its texts with a lower max_tokens.
    is_ended_by_the_user = not brief.instructed and 0 < reply.tokens < room_for(parent.genome)
    if reply.finish == "length" and not is_ended_by_the_user:
        raise unparsed(CUT_OFF)
    if not reply.text.strip():
        raise unparsed("the reply was empty")
    return reply.text.strip()
