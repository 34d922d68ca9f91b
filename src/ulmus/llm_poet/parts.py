"""Choosing a run's seeds, learner and generator, from its settings and what the user gave."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.records import Individual, Status
from ulmus.core.scripts import what_was_raised
from ulmus.llm_poet import reading
from ulmus.llm_poet.gym.generators import ModelGenerator, RandomGenerator
from ulmus.llm_poet.gym.mutation import can_change
from ulmus.llm_poet.gym.prompts import Prompts, other_values
from ulmus.llm_poet.operator_generator import OperatorGenerator
from ulmus.llm_poet.own import OwnLearner, OwnParts, as_terrain
from ulmus.llm_poet.pairs import Generator, Learner, PoetState
from ulmus.llm_poet.settings import ASKING, PoetHeader, PoetSettings
from ulmus.llm_poet.terrains.feedback import FeedbackGenerator
from ulmus.llm_poet.terrains.generators import CodeGenerator, CppnGenerator, LlmGenerator, level_ground
from ulmus.llm_poet.verdicts import Verdict, aim, verdicts
from ulmus.llm_poet.writers import load_caption_writer, load_given_writer, load_writer
from ulmus.report.meter import Meter
from ulmus.run.session import Session

if TYPE_CHECKING:
    from ulmus.llm_poet.gym.environments import Admission


@dataclass(frozen=True)
class Parts:
    """The environments are terrains, the parameters of Gymnasium ones, or texts for the user's learner."""

    own: OwnParts
    session: Session[PoetHeader]
    state: PoetState

    @property
    def _settings(self) -> PoetSettings:
        return self.session.header.settings

    @cached_property
    def seeds(self) -> list[Individual]:
        settings = self._settings
        if self.own.admission:
            seeds = self.own.admission.seeds
        else:
            texts = enumerate(dict.fromkeys(self.own.seeds or ()))
            try:
                seeds = [self.legalise(Individual(id=id, genome=one, status=Status.OK)) for id, one in texts]
            except CandidateError as error:
                raise UsageError(f"A seed cannot be used: {error}.") from None
        if len(seeds) > settings.population:
            raise UsageError(
                f"There are {len(seeds)} seeds, and room for {settings.population}. Raise `population`."
            )
        return seeds or [level_ground(settings.width)]

    def legalise(self, individual: Individual) -> Individual:
        if self.own.admission:
            return self.own.admission(individual)
        return as_terrain(individual, self._settings.width) if self._settings.on_terrains else individual

    def legalise_edit(self, individual: Individual) -> Individual:
        """A person's edit is tried on a learner of the user's first, or a typo would stop every session."""
        individual = self.legalise(individual)
        learner: Any = self.own.learner
        if learner is not None:
            try:
                learner.score(learner.train(None, individual.genome, 0), individual.genome)
            except CandidateError:
                pass  # the run deals with that as for any child
            except Exception as error:
                raise CandidateError(f"the learner {what_was_raised(error, short=True)}") from None
        return individual

    def learner(self) -> Learner:
        settings, first = self._settings, self.seeds[0].genome
        if self.own.learner is not None:
            return OwnLearner(self.own.learner, first if settings.model else None)
        if not self.own.admission:
            return reading.walking(settings)
        from ulmus.llm_poet.gym.learner import GymLearner

        options = settings.sb3 if settings.learner == "sb3" else None
        return GymLearner(
            self.own.admission.environments,
            first,
            settings.episodes,
            settings.updates,
            options,
            settings.seed,
        )

    def check_learner(self) -> None:
        self.learner()
        if self.own.admission and self._settings.learner == "sb3":
            from ulmus.llm_poet.gym import sb3

            with self.own.admission.environments.opened(self.seeds[0].genome) as environment:
                sb3.check(environment, self._settings.updates, self._settings.sb3)

    def generator(self, meter: Meter) -> Generator:
        """Load the generator, and any model that it asks."""
        own, session, settings = self.own, self.session, self._settings
        if own.generator:
            return OperatorGenerator.of(own.generator, self.seeds, self.state, self.legalise, session, meter)
        if own.admission:
            return self._of_parameters(own.admission, meter)
        if settings.generator not in ASKING:
            return (CppnGenerator if settings.generator == "cppn" else CodeGenerator)(settings.width)
        writer = load_writer(next(iter(settings.model), None), session, meter)
        blind = LlmGenerator(settings.width, writer, load_caption_writer(writer, session, meter))
        return blind if settings.generator == "llm" else FeedbackGenerator(blind, aim(settings), self._heard)

    def _heard(self) -> list[Verdict]:
        return verdicts(self.state, self._settings)

    def _of_parameters(self, admission: "Admission", meter: Meter) -> Generator:
        settings, parameters = self._settings, admission.environments.parameters
        places = list(parameters.schema.places(json.loads(self.seeds[0].genome)))
        writer = load_given_writer(self.session, meter) if settings.generator in ASKING else None
        if not (writer and writer.chats) and not any(map(other_values if writer else can_change, places)):
            raise UsageError(
                f"{writer.name if writer else 'Random mutation'} changes numbers and choices, and the "
                "first seed has none. Give a chat model as `model`, or a `generator` of your own."
            )
        if not writer:
            return RandomGenerator(parameters, admission)
        hears = settings.generator == "feedback"
        prompts = Prompts(parameters, settings.description, aim(settings) * hears)
        return ModelGenerator(settings.generator, prompts, writer, self._heard if hears else list, admission)
