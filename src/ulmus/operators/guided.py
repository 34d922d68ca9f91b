"""Edits from the domain's templates: a model fills the gaps (`guided`), or chance does (`random`)."""

import re
from random import Random

from ulmus.core.errors import CUT_OFF, UsageError, unparsed
from ulmus.core.model import Reply, Request, Slot
from ulmus.core.operator import Kin, Question
from ulmus.core.records import Individual
from ulmus.core.task import Brief, Template
from ulmus.operators.prompts import preamble

_TEMPERATURE = 1.5  # every filling is legal, so variety costs no validity


def guided(kin: Kin, brief: Brief, rng: Random) -> Question:
    template = _template(kin.parent, brief, rng)
    form = tuple(
        part if isinstance(part, str) else Slot("|".join(map(re.escape, part))) for part in template.parts
    )
    longest = sum(len(part) if isinstance(part, str) else max(map(len, part)) for part in template.parts)

    def read(reply: Reply) -> list[str]:
        if reply.finish != "stop":
            raise unparsed(CUT_OFF)
        return [template.before + reply.text + template.after]

    request = Request(
        template.before,
        preamble(brief, kin.instruction),
        form=form,
        max_tokens=longest,
        temperature=_TEMPERATURE,
    )
    return Question(request, read)


def uniform(kin: Kin, brief: Brief, rng: Random) -> str:
    template = _template(kin.parent, brief, rng)
    filled = (part if isinstance(part, str) else rng.choice(part) for part in template.parts)
    return template.before + "".join(filled) + template.after


def _template(parent: Individual, brief: Brief, rng: Random) -> Template:
    if brief.template is None:
        raise UsageError(
            "The operators 'guided' and 'random' need edit templates, and this task has none. "
            "Use 'span', or 'jitter' as the control."
        )
    return brief.template(parent, rng)
