"""Prompt mutation (OpenELM section 6.1): show the parent, then the start of a new version."""

import ast
from random import Random

from ulmus.core.errors import CandidateError
from ulmus.core.model import Reply, Request
from ulmus.core.operator import Question
from ulmus.core.records import Individual, Status
from ulmus.core.task import Brief
from ulmus.edits.python import Source, parse
from ulmus.operators.prompts import note, room_for


def complete(parent: Individual, brief: Brief, rng: Random) -> Question:
    if brief.language == "text":
        return _text(parent, brief)
    source = Source(parent.genome)
    if not source.functions():
        raise CandidateError("there is no function to write again", Status.UNPARSED)
    function = rng.choice(source.functions())
    start, end = source.start(function), source.end(function)
    header = f"def {function.name}({ast.unparse(function.args)}):"

    def read(reply: Reply) -> list[str]:
        lines = (header + reply.text).rstrip().split("\n")
        if reply.finish == "length":
            lines.pop()
        while lines and not parse("\n".join(lines)):
            lines.pop()
        if not lines:
            raise CandidateError("no part of the new function parses", Status.UNPARSED)
        return [source.text[:start] + "\n".join(lines).rstrip() + source.text[end:]]

    instruction = note(f"A different and better version of {function.name}:", brief)
    request = Request(
        f"{parent.genome.rstrip()}\n\n\n{instruction}{header}",
        note(brief.description, brief),
        stop=(r"\n\S",),  # a line that is not indented
        max_tokens=room_for(source.text[start:end]),
        temperature=0.9,
        top_p=0.98,
    )
    return Question(request, read)


def _text(parent: Individual, brief: Brief) -> Question:
    def read(reply: Reply) -> list[str]:
        if not reply.text.strip():
            raise CandidateError("the reply was empty", Status.UNPARSED)
        return [reply.text.strip()]

    request = Request(
        f"Version 1:\n{parent.genome.strip()}\n\nVersion 2, different and better:\n",
        note(brief.description, brief),
        stop=(r"\nVersion \d", *([] if "\n\n" in parent.genome.strip() else [r"(?<=\S)\n\n"])),
        max_tokens=room_for(parent.genome),
        top_p=0.98,
    )
    return Question(request, read)
