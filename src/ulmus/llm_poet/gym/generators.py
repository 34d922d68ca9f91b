"""The generators of parameters: a model, blind or told how agents have done, and random mutation."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ulmus.core.commands import PERSON
from ulmus.core.model import Reply
from ulmus.core.records import Individual, Status
from ulmus.llm_poet.children import Legalise, finished
from ulmus.llm_poet.gym.mutation import mutated
from ulmus.llm_poet.gym.parameters import Parameters
from ulmus.llm_poet.gym.prompts import Prompts, values_of
from ulmus.llm_poet.pairs import Birth
from ulmus.llm_poet.verdicts import Verdict
from ulmus.llm_poet.writers import LoggedWriter


@dataclass(frozen=True)
class RandomGenerator:
    parameters: Parameters
    legalise: Legalise

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        return [
            finished(
                _unwritten(birth, "random"),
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
            finished(
                _unwritten(birth, self.name, writer.name), partial(self._text, birth, reply), self.legalise
            )
            for birth, reply in zip(births, replies, strict=True)
        ]

    def _text(self, birth: Birth, reply: Reply) -> str:
        return json.dumps(self.prompts.parameters.merged(birth.parent.genome, values_of(reply)))


def _unwritten(birth: Birth, operator: str, model: str | None = None) -> Individual:
    return Individual(
        id=birth.id, genome="", status=Status.OK, parents=(birth.parent.id,), operator=operator, model=model
    )
