"""An operator of the user's as POET's generator. It is the same kind of operator that `evolve` takes."""

import contextlib
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import cast

from ulmus.core.commands import PERSON
from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.operator import Brief, Operator, OperatorFunction, Parents
from ulmus.core.records import MAX_GENOME, Individual, Status
from ulmus.core.secrets import masked
from ulmus.core.task import Task, TaskOperators
from ulmus.llm_poet import reading
from ulmus.llm_poet.children import Legalise, finished
from ulmus.llm_poet.own import Mutation, OwnGenerator
from ulmus.llm_poet.pairs import Birth, PoetState
from ulmus.llm_poet.reproduction import OUTDONE
from ulmus.llm_poet.settings import PoetHeader
from ulmus.llm_poet.writers import LoggedWriter, load_given_writer
from ulmus.operators.conversation import Conversation
from ulmus.operators.variation import Arm, Variation, choose_arms, needs_model
from ulmus.report.meter import Meter
from ulmus.run.session import Session
from ulmus.run.settings import OWN

_TRIED = 6  # rejected children of its parent that an operator is shown
_RECENT = 100  # environments among which a parent's rejected child is looked for


@dataclass(frozen=True)
class OperatorGenerator:
    variation: Variation
    arm: Arm
    model: LoggedWriter | None
    state: PoetState
    legalise: Legalise

    @classmethod
    def of(
        cls,
        given: OwnGenerator,
        seeds: Sequence[Individual],
        state: PoetState,
        legalise: Legalise,
        session: Session[PoetHeader],
        meter: Meter,
    ) -> "OperatorGenerator":
        settings, operator = session.header.settings, _as_operator(given)
        brief, own = Brief("text", masked(settings.description)), TaskOperators({operator.name: operator})
        task = Task([seed.genome for seed in seeds], None, "", brief, operators=own)
        variation = Variation(task, MAX_GENOME)
        if operator.is_built_in or not needs_model(operator.name, task):
            if settings.model:
                raise UsageError(
                    "The generator asks no model. Leave `model` out, or write it as an operator that yields."
                )
            return cls(variation, Arm(operator.name, parents=operator.parents), None, state, legalise)
        model, settings = load_given_writer(session, meter), session.header.settings
        [arm] = choose_arms(
            [operator.name], session.pool.load(settings.model, settings, meter.announce), task, None
        )
        variation.rehearse([arm], seeds, session.pool.loaded)
        return cls(variation, arm, replace(model, sampling={}), state, legalise)

    def children(self, births: Sequence[Birth]) -> list[Individual]:
        """Make the children. All take each turn together, so an embedded model gets them as batches."""
        parents = [self._parents(birth) for birth in births]
        talks = list(map(self._start, births, parents))
        while asking := [
            (talk, (birth.id, PERSON if birth.logged_command else self.arm.operator, talk.request))
            for birth, talk in zip(births, talks, strict=True)
            if talk.request
        ]:
            assert self.model is not None
            replies = self.model.ask([call for _, call in asking])
            for (talk, _), reply in zip(asking, replies, strict=True):
                talk.answer(reply)
        return list(map(self._child, births, parents, talks))

    def _parents(self, birth: Birth) -> Parents:
        """Choose a child's parents, each with its agent's best score as its fitness."""
        others = [one for one in birth.mates if one.id != birth.parent.id]
        mates = birth.rng.sample(others, min(len(others), self.arm.parents - 1))
        return tuple(reading.scored(self.state, one.id) for one in (birth.parent, *mates))

    def _start(self, birth: Birth, parents: Parents) -> Conversation:
        recent = (one for one in self.state.environments[-_RECENT:] if one.feedback != OUTDONE)
        tried = [one for one in recent if not one.ok and one.parents[:1] == (birth.parent.id,)][-_TRIED:]
        return self.variation.vary(self.arm, parents, birth.rng, instruction=birth.instruction, tried=tried)

    def _child(self, birth: Birth, parents: Parents, talk: Conversation) -> Individual:
        ids, arm = tuple(one.id for one in parents), self.arm
        child = Individual(
            id=birth.id, genome="", status=Status.OK, parents=ids, operator=arm.operator, model=arm.model
        )

        def written() -> str:
            if isinstance(talk.outcome, CandidateError):
                raise talk.outcome
            return talk.outcome[0]

        return finished(child, written, self.legalise)


def _as_operator(given: OwnGenerator) -> Operator:
    """Wrap a generator as an operator. One of two arguments takes a parent's text and a `Random`."""
    if isinstance(given, Operator):
        return given
    with contextlib.suppress(TypeError, ValueError):
        inspect.signature(given).bind("text", "rng")
        if inspect.isgeneratorfunction(given):
            raise UsageError("A generator that asks a model takes three arguments: (parents, brief, rng).")
        return Operator(partial(_of_text, cast(Mutation, given)), name=OWN)
    return Operator(cast(OperatorFunction, given))


def _of_text(mutate: Mutation, parents: Parents, brief: Brief, rng: Random) -> str:
    return mutate(parents[0].genome, rng)
