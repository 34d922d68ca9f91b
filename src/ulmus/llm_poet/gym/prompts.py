"""What a model is asked for new parameters, and how its reply is read."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from ulmus.core.errors import CUT_OFF, needs_extra, unparsed
from ulmus.core.fences import blocks, fenced
from ulmus.core.model import Reply, Request, Slot
from ulmus.core.records import Individual
from ulmus.core.secrets import masked
from ulmus.llm_poet.gym.mutation import rounded, size_of
from ulmus.llm_poet.gym.parameters import MAX_LENGTH, Parameters
from ulmus.llm_poet.gym.schema import Place, bounds, choices, is_number, with_value
from ulmus.llm_poet.pairs import Birth
from ulmus.llm_poet.replies import said
from ulmus.llm_poet.verdicts import CHANGES, LEARNABLE, Verdict, listed, named

_MOST_GAPS = 3  # values that a small model changes in one child
_LEVELS = 20  # steps across a number's range, among which it chooses
_SHOWN = 3000  # characters of earlier environments that a small model is shown
_LONG = 1000  # characters, past which an earlier environment is shown by its caption
_GAP = "\0"  # stands for a gap while the rest is written as JSON


@dataclass(frozen=True)
class Prompts:
    """Without an `aim` they are blind: a model is told nothing of how agents have done."""

    parameters: Parameters
    description: str
    aim: str = ""

    def in_chat(self, birth: Birth, heard: Sequence[Verdict], max_tokens: int) -> Request:
        schema = fenced(json.dumps(self.parameters.schema.root, ensure_ascii=False), "json")
        parts = (
            f"You design training environments. {self.description}".strip(),
            f"An environment is a JSON object that follows this schema:\n{schema}",
            "Agents move between environments. So if a parameter changes the number of things that an agent "
            "observes, or of its actions, leave it as it is.",
            self.aim,
            "End your reply with the new environment, as one JSON object in a fenced block. Only the last "
            "block is read. Use only the schema's fields. One that you leave out keeps the value that you "
            "start from.",
        )
        change = (
            birth.rng.choice(CHANGES) if self.aim else "Change it a little, into a new and interesting one."
        )
        return Request(
            masked(
                f"Start from {named(birth.parent)}:\n{birth.parent.genome}\n{birth.instruction or change}"
            ),
            preamble=masked("\n\n".join(filter(None, parts))) + "\n\n",
            background=(masked(listed(heard, _shown)),) * bool(heard),
            chat=True,
            max_tokens=max_tokens,
            seed=birth.rng.getrandbits(31),
        )

    def to_continue(self, birth: Birth, heard: Sequence[Verdict]) -> Request:
        """For a small model, which is held to the parent's JSON with a few values left open.

        It copies the numbers that it is shown, whatever is said of them. So it sees only those worth copying.
        """
        lines = [f"{LEARNABLE}: {one.environment.genome}\n" for one in heard if one.label == LEARNABLE]
        while sum(map(len, lines)) > _SHOWN:
            del lines[0]
        wish = f"{birth.instruction}\n" * bool(birth.instruction)
        return Request(
            masked(f"{wish}before: {birth.parent.genome}\n{LEARNABLE if self.aim else 'after'}:"),
            preamble=masked(f"Settings of training environments. {self.description}".strip()) + "\n",
            background=(masked("".join(lines)),),
            form=self._form(birth.parent.genome, birth.rng),
            max_tokens=len(birth.parent.genome) + 100,
            seed=birth.rng.getrandbits(31),
        )

    def _form(self, parent: str, rng: Random) -> tuple[str | Slot, ...]:
        values = json.loads(parent)
        places = [place for place in self.parameters.schema.places(values) if other_values(place)]
        chosen = sorted(rng.sample(range(len(places)), min(len(places), rng.randint(1, _MOST_GAPS))))
        for at in chosen:
            values = with_value(values, places[at].path, _GAP)
        first, *rest = f" {json.dumps(values, ensure_ascii=False)}".split(json.dumps(_GAP))
        form: list[str | Slot] = [first]
        for at, text in zip(chosen, rest, strict=False):
            spelt = (re.escape(json.dumps(one, ensure_ascii=False)) for one in other_values(places[at]))
            form += [Slot("|".join(spelt)), text]
        return tuple(form)


def _shown(one: Individual) -> str:
    if len(one.genome) <= _LONG:
        return one.genome or "(no JSON)"
    return f"(long) {(one.data or {}).get('caption') or one.genome[:_LONG]}"


def other_values(place: Place) -> list[Any]:
    """The values among which a small model may choose in place of this one."""
    options = choices(place.node)
    if is_number(place.node):
        (low, high), size = bounds(place.node), size_of(place.node, place.value)
        if not math.isfinite(high - low):
            low, high = place.value - size, place.value + size
        options = [rounded(low + (high - low) * at / _LEVELS, place.node, size) for at in range(_LEVELS + 1)]
    return [one for one in dict.fromkeys(options) if one != place.value]


def values_of(reply: Reply) -> dict[str, Any]:
    """The JSON object in a reply's last block that has one, or else in its text."""
    text = masked(said(reply), by_shape=False)
    found = [
        one.text for one in blocks(text, cut_off=reply.finish == "length") if one.closed and "{" in one.text
    ]
    if reply.finish == "length" and not found:
        raise unparsed(CUT_OFF)
    if "{" not in (text := found[-1] if found else text):
        raise unparsed("the reply has no JSON object")
    with needs_extra("Reading a model's parameters", "simulators"):
        import json5  # which also reads the comments, bare names and last commas that models write

    try:
        values, problem, _ = json5.parse(text[text.find("{") :][: 2 * MAX_LENGTH], consume_trailing=False)
    except RecursionError:
        values, problem = None, "it is nested too deeply"
    if problem or not isinstance(values, dict):
        raise unparsed(f"it is not JSON: {problem}")
    return values
