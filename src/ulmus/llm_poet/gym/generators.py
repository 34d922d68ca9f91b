"""The generators of parameters: a model, blind or told how agents have done, and random mutation."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ulmus.core.commands import PERSON
from ulmus.core.errors import CandidateError
from ulmus.core.model import Reply
from ulmus.core.records import Individual, Status
from ulmus.core.secrets import masked
from ulmus.llm_poet.gym.mutation import mutated
from ulmus.llm_poet.gym.parameters import Parameters
from ulmus.llm_poet.gym.prompts import Prompts, values_of
from ulmus.llm_poet.pairs import Birth, Legalise
from ulmus.llm_poet.verdicts import Verdict
from ulmus.llm_poet.writers import LoggedWriter


@dataclass(frozen=True)
class RandomGenerator:
    parameters: Parameters
    legalise: Legalise

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        return [
            _child(
                birth,
                "random",
                None,
                partial(mutated, self.parameters, birth.parent.genome, birth.rng),
                self.legalise,
            )
            for birth in births
        ]


@dataclass(frozen=True)
class ModelGenerator:
    """One call makes one child. A value that the reply leaves out is the parent's."""

    name: str
    prompts: Prompts
    writer: LoggedWriter
    heard: Callable[[], Sequence[Verdict]]
    legalise: Legalise

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        prompts, writer, heard = self.prompts, self.writer, self.heard()
        ask = partial(prompts.in_chat, max_tokens=writer.room) if writer.chats else prompts.to_continue
        replies = writer.ask(
            [(one.id, PERSON if one.logged_command else self.name, ask(one, heard)) for one in births]
        )
        return [
            _child(birth, self.name, writer.name, partial(_over_parent, birth, reply), self.legalise)
            for birth, reply in zip(births, replies, strict=True)
        ]


def _over_parent(birth: Birth, reply: Reply) -> str:
    return json.dumps(json.loads(birth.parent.genome) | values_of(reply))


def _child(
    birth: Birth, operator: str, model: str | None, write: Callable[[], str], legalise: Legalise
) -> Individual:
    child = Individual(
        id=birth.id, genome="", status=Status.OK, parents=(birth.parent.id,), operator=operator, model=model
    )
    try:
        return legalise(replace(child, genome=write()))
    except CandidateError as error:
        return replace(child, status=error.status, feedback=masked(str(error)))
