"""The generator `feedback` for terrains: a model hears how agents have done, and is asked what comes next."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from random import Random

from ulmus.core.commands import PERSON
from ulmus.core.model import Reply, Request
from ulmus.core.reasoning import without_reasoning
from ulmus.core.records import Individual
from ulmus.llm_poet.pairs import Birth
from ulmus.llm_poet.terrains import prompts
from ulmus.llm_poet.terrains.generators import LlmGenerator
from ulmus.llm_poet.terrains.stretches import describe, is_only_stretches, written
from ulmus.llm_poet.terrains.terrain import START, Terrain
from ulmus.llm_poet.verdicts import CHANGES, LEARNABLE, Verdict, listed, named
from ulmus.llm_poet.writers import LoggedWriter
from ulmus.physics.voxels.world import SIZE

NAME = "feedback"

_SCORES = (
    f"A score of 1 is {1 / SIZE:.0f} columns of progress from column 3, so it shows where a robot got stuck. "
    "A good one has time to cross about 100 columns of level ground. A fall into a hole costs "
    "3, and ends the episode."
)


@dataclass(frozen=True)
class FeedbackGenerator:
    """A chat model writes a caption and its terrain in one call. A small one writes a caption to be drawn."""

    blind: LlmGenerator
    aim: str
    heard: Callable[[], Sequence[Verdict]]

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        blind, heard = self.blind, self.heard()
        if births[0].instruction:  # a person's caption
            return blind.children(births)
        name = PERSON if births[0].logged_command else NAME
        writer = blind.caption_writer
        draws = draws_too(writer, blind.terrain_writer)
        asked = [
            (one.id, name, request(one, heard, self.aim, blind.width, writer, draws=draws)) for one in births
        ]
        if not draws:
            return blind.drawn(births, dict.fromkeys((one.id for one in births), name), blind.captions(asked))
        return [
            blind.child(one, name, *_parts(reply))
            for one, reply in zip(births, writer.ask(asked), strict=True)
        ]


def draws_too(caption_writer: LoggedWriter, terrain_writer: LoggedWriter | None) -> bool:
    return caption_writer is terrain_writer and caption_writer.chats


def request(
    birth: Birth, heard: Sequence[Verdict], aim: str, width: int, writer: LoggedWriter, *, draws: bool
) -> Request:
    rng = birth.rng
    if not writer.chats:
        return _to_continue(birth.parent, heard, rng)
    if draws:
        form = prompts.to_draw("", width, Random(0), tuned=False, chat=True).preamble
        ending = (
            f"End your reply with two lines: 'Caption:' and a few words, then 'Terrain:' and stretches for "
            f"the {width - START} columns after the level start. N is from 1 to 9, and wall, drop and "
            "roof take no columns. Write nothing after those lines."
        )
    else:
        form = "You describe terrains for a soft robot that walks to the right. Another model draws them.\n"
        ending = (
            "End your reply with one line: 'After:' and the new terrain's description, in a few plain words."
        )
    return Request(
        f"Start from {named(birth.parent)}: {_shown(birth.parent, draws)}\n{rng.choice(CHANGES)}",
        preamble=f"{form}{aim} {_SCORES}\n{ending}\n\n",
        background=(listed(heard, lambda one: _shown(one, draws)),),
        chat=True,
        max_tokens=writer.room,
        seed=rng.getrandbits(31),
    )


def _to_continue(parent: Individual, heard: Sequence[Verdict], rng: Random) -> Request:
    """The blind prompt after the verdicts. A small model needs its examples, or drifts away from terrains."""
    lines = "".join(f"{one.label}: {_caption(one.environment)}\n" for one in heard if one.label)
    return replace(
        prompts.to_mutate(_caption(parent), rng, chat=False),
        preamble=f"How a robot did on some terrains:\n{lines}\n"
        f"Each description is changed a little, to give a {LEARNABLE} one.\n",
        temperature=0.7,
    )


def _caption(one: Individual) -> str:
    return str((one.data or {}).get("caption", ""))


def _shown(one: Individual, with_stretches: bool) -> str:
    has_stretches = with_stretches and one.measures
    return (_caption(one) or "(no caption)") + (
        f":{written(describe(Terrain(one.genome)))}" if has_stretches else ""
    )


def _parts(reply: Reply) -> tuple[str, Reply]:
    """A reply's caption, and the reply from its last 'Terrain:' on. The rest may quote other terrains."""
    text = without_reasoning(reply.text)
    captions = re.findall(r"(?im)^\W*caption[^\w\n]*?(?::|$)\W*(.*?)\W*$", text)
    *before, terrain = re.split(r"(?im)^\W*terrain[^\w\n]*?(?::|$)", text)
    if before:  # remarks may follow
        terrain = "\n".join(takewhile(is_only_stretches, terrain.splitlines())).strip("`* \n") or terrain
    return " ".join("".join(captions[-1:]).split())[: prompts.MAX_CAPTION], replace(reply, text=terrain)
