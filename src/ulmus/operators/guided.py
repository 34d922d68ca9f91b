"""Edits from the domain's templates: a model fills the gaps (`guided`), or chance does (`random`)."""

import re
from random import Random

from ulmus.core.errors import CUT_OFF, UsageError, unparsed
from ulmus.core.model import Request, Slot
from ulmus.core.operator import Asking, Brief, Parents, Template
from ulmus.core.records import Individual
from ulmus.operators.prompts import preamble

_TEMPERATURE = 1.5  # every filling is legal, so variety costs no validity


def guided(parents: Parents, brief: Brief, rng: Random) -> Asking[str]:
    template = _template(parents[0], brief, rng)
    form = tuple(
        part if isinstance(part, str) else Slot("|".join(map(re.escape, part))) for part in template.parts
    )
    longest = sum(len(part) if isinstance(part, str) else max(map(len, part)) for part in template.parts)

    request = Request(
        template.before,
        preamble(brief, brief.instruction),
        form=form,
        max_tokens=longest,
        temperature=_TEMPERATURE,
    )
    reply = yield request
    if reply.finish != "stop":
        raise unparsed(CUT_OFF)
    return template.before + reply.text + template.after


def uniform(parents: Parents, brief: Brief, rng: Random) -> str:
    template = _template(parents[0], brief, rng)
    filled = (part if isinstance(part, str) else rng.choice(part) for part in template.parts)
    return template.before + "".join(filled) + template.after


def _template(parent: Individual, brief: Brief, rng: Random) -> Template:
    if brief.template is None:
        raise UsageError(
            "The operators 'guided' and 'random' need edit templates, and this task has none. "
            "Use 'span', or 'jitter' as the control."
        )
    return brief.template(parent, rng)
