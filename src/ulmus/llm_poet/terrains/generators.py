"""Ways to make a child of a terrain. What a generator needs of a parent is in the individual's data."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ulmus.core.commands import PERSON
from ulmus.core.errors import CandidateError
from ulmus.core.model import Reply, Request
from ulmus.core.records import Individual, Status
from ulmus.llm_poet.pairs import Birth
from ulmus.llm_poet.terrains import prompts
from ulmus.llm_poet.terrains.cppn import Cppn
from ulmus.llm_poet.terrains.sketches import Plan
from ulmus.llm_poet.terrains.stretches import draw
from ulmus.llm_poet.terrains.terrain import Terrain
from ulmus.llm_poet.writers import LoggedWriter

_FIRST_CAPTION = "an easy terrain with flat ground"
_TRIES = 20  # for a mutation that shows


def level_ground(width: int) -> Individual:
    terrain = draw([("flat", 1)], width)
    data = {"caption": _FIRST_CAPTION}
    return Individual(id=0, genome=terrain.text, status=Status.OK, measures=terrain.measures(), data=data)


def child(
    birth: Birth, operator: str, made: Terrain | CandidateError, model: str | None = None, **data: Any
) -> Individual:
    known: dict[str, Any] = {
        "id": birth.id,
        "parents": (birth.parent.id,),
        "operator": operator,
        "model": model,
    }
    if isinstance(made, CandidateError):
        return Individual(genome="", status=made.status, feedback=str(made), data=data, **known)
    return Individual(genome=made.text, status=Status.OK, measures=made.measures(), data=data, **known)


@dataclass(frozen=True)
class CppnGenerator:
    width: int

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        return list(map(self._child, births))

    def _child(self, birth: Birth) -> Individual:
        network = Cppn.model_validate(birth.parent.data.get("cppn", {}))
        for _ in range(_TRIES):
            network = network.mutated(birth.rng)
            if (terrain := network.draw(self.width)).text != birth.parent.genome:
                break
        return child(birth, "cppn", terrain, cppn=network.model_dump(mode="json"))


@dataclass(frozen=True)
class CodeGenerator:
    """The terrain model's control: the code that made its data, with the same two mutations."""

    width: int

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        return list(map(self._child, births))

    def _child(self, birth: Birth) -> Individual:
        rng, caption, saved = birth.rng, birth.parent.data["caption"], birth.parent.data.get("plan")
        plan = Plan(saved["difficulty"], tuple(saved["features"])) if saved else Plan()
        if is_new := _recaptions(birth):
            plan = plan.mutated(rng)
            caption = plan.caption(rng)
        fields = asdict(plan) | {"features": list(plan.features)}
        return child(birth, _OPERATORS[is_new], plan.draw(self.width, rng), caption=caption, plan=fields)


@dataclass(frozen=True)
class LlmGenerator:
    width: int
    terrain_writer: LoggedWriter
    caption_writer: LoggedWriter

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        """Draw each child from its parent's caption, a mutation of that, or a person's instruction."""
        edited = [birth for birth in births if not birth.instruction and _recaptions(birth)]
        operators = {
            birth.id: PERSON if birth.logged_command else _OPERATORS[birth in edited] for birth in births
        }
        captions: dict[int, str | CandidateError] = {
            birth.id: " ".join(birth.instruction.split()) or birth.parent.data["caption"] for birth in births
        }
        asked = [
            (
                one.id,
                operators[one.id],
                prompts.to_mutate(str(captions[one.id]), one.rng, chat=self.caption_writer.chats),
            )
            for one in edited
        ]
        return self.drawn(births, operators, captions | self.captions(asked))

    def captions(self, asked: Sequence[tuple[int, str, Request]]) -> dict[int, str | CandidateError]:
        """Ask for captions, and give each or why there is none, by its child's id."""
        captions: dict[int, str | CandidateError] = {}
        for (id, _, _), reply in zip(asked, self.caption_writer.ask(asked), strict=True):
            try:
                captions[id] = prompts.caption_in(reply)
            except CandidateError as error:
                captions[id] = error
        return captions

    def drawn(
        self,
        births: Sequence[Birth],
        operators: Mapping[int, str],
        captions: Mapping[int, str | CandidateError],
    ) -> list[Individual]:
        """Have the caption of each birth drawn."""
        writer = self.terrain_writer
        asked = [
            (
                one.id,
                operators[one.id],
                prompts.to_draw(caption, self.width, one.rng, tuned=writer.tuned, chat=writer.chats),
            )
            for one in births
            if isinstance(caption := captions[one.id], str)
        ]
        replies = dict(zip((id for id, _, _ in asked), writer.ask(asked), strict=True))
        return [self.child(one, operators[one.id], captions[one.id], replies.get(one.id)) for one in births]

    def child(
        self, birth: Birth, operator: str, caption: str | CandidateError, reply: Reply | None
    ) -> Individual:
        if isinstance(caption, CandidateError):
            return child(birth, operator, caption, self.caption_writer.name)
        assert reply is not None
        try:
            terrain, repairs = prompts.terrain_in(reply, self.width)
        except CandidateError as error:
            return child(birth, operator, error, self.terrain_writer.name, caption=caption)
        return child(birth, operator, terrain, self.terrain_writer.name, caption=caption, repairs=repairs)


_OPERATORS = "resample", "recaption"


def _recaptions(birth: Birth) -> bool:
    """Whether a child gets a new caption: at even odds, as in the paper, but always after level ground."""
    return birth.rng.random() < 0.5 or not birth.parent.parents
