"""What a user gives to POET as objects: a generator, a learner or an environment, seeds and a way to draw."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.operator import Operator, OperatorFunction
from ulmus.core.records import Individual
from ulmus.core.scripts import what_was_raised
from ulmus.core.task import Draw
from ulmus.llm_poet.pairs import Arrays
from ulmus.llm_poet.terrains.stretches import read
from ulmus.tasks.fingerprint import fingerprint

if TYPE_CHECKING:
    from ulmus.llm_poet.gym.environments import Admission

Mutation = Callable[[str, Random], str]  # from a parent's text to a child's
OwnGenerator = Operator | OperatorFunction | Mutation


@dataclass(frozen=True)
class OwnParts:
    """What the user gave to `poet` as objects."""

    generator: OwnGenerator | None = None
    learner: object = None
    seeds: Sequence[Any] | None = None
    draw: Draw | None = None
    environment: Callable[[Any], Any] | None = None
    parameters: type[BaseModel] | None = None

    def __post_init__(self) -> None:
        is_gym = self.environment is not None or self.parameters is not None
        if self.draw is not None and not (callable(self.draw) and (is_gym or self.learner is not None)):
            raise UsageError(
                "`draw` is a function(individual, axes), and needs your own `learner` or `environment`."
            )
        if is_gym:
            self._check_gym()
        else:
            self._check_texts()

    def _check_gym(self) -> None:
        if self.environment is None or self.parameters is None:
            raise UsageError(
                "Give both `parameters`, a pydantic model, and `environment`, a function of one."
            )
        try:
            inspect.signature(self.environment).bind("parameters")
        except TypeError:
            raise UsageError(
                "`environment` is a function of one argument, the parameters, that makes a new Gymnasium "
                f"environment. {self.environment!r:.60} is not."
            ) from None
        if self.learner is not None:
            raise UsageError(
                "An `environment` is learnt by 'ppo' or 'sb3'. A learner of your own makes its own."
            )
        if self.seeds is not None and not isinstance(self.seeds, list | tuple):
            raise UsageError("`seeds` is a list of parameters.")

    def _check_texts(self) -> None:
        seeds = self.seeds
        if self.learner is not None and not (self.generator and seeds):
            raise UsageError("A learner of your own needs `seeds`, and a function as `generator`.")
        if seeds is not None and not self.generator:
            raise UsageError(
                "The built-in generators start from level ground. Leave `seeds` out, or give your own."
            )
        if seeds is not None and (isinstance(seeds, str) or not all(isinstance(seed, str) for seed in seeds)):
            raise UsageError("`seeds` is a list of texts.")

    @cached_property
    def admission(self) -> "Admission | None":
        """A Gymnasium environment's seeds, which are tried on first use, and the check of its children."""
        if self.environment is None:
            return None
        from ulmus.llm_poet.gym.environments import Admission, Environments
        from ulmus.llm_poet.gym.parameters import Parameters

        return Admission(Environments(self.environment, Parameters(self.parameters)), self.seeds)

    def fingerprints(self) -> dict[str, str]:
        generator: object = self.generator
        if isinstance(generator, Operator):
            generator = generator.function, generator.parents, generator.name
        parts = {"generator": generator, "learner": self.learner, "seeds": self.seeds}
        if admission := self.admission:
            parts["parameters"] = self.parameters, admission.environments.parameters.schema.root
            parts |= {
                "environment": (self.environment, admission.makings),
                "seeds": [one.genome for one in admission.seeds],
            }
        return {name: fingerprint(part) for name, part in parts.items() if part is not None}


def as_terrain(individual: Individual, width: int) -> Individual:
    """The individual with its text repaired into the rows of a legal terrain."""
    terrain, repairs = read(individual.genome, width)
    return replace(individual, genome=terrain.text, measures=terrain.measures(), data={"repairs": repairs})


@dataclass(frozen=True)
class OwnLearner:
    """The user's learner, as POET calls it.

    A model may write an environment on which the learner raises. That is the environment's fault if the
    same works in the `known` one, which is given only where a model writes them.
    """

    learner: Any
    known: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.learner, type):
            raise UsageError(f"The learner is a class. Give one of its kind: {self.learner.__name__}().")
        if not all(callable(getattr(self.learner, name, None)) for name in ("train", "score")):
            raise UsageError(
                "A learner has the methods train(agent, environment, seed) and score(agent, environment)."
            )

    def train(self, agent: Arrays | None, environment: str, seed: int) -> Arrays:
        try:
            trained: Arrays = self.learner.train(agent, environment, seed)
        except CandidateError:
            raise
        except Exception as error:
            if self.known in (None, environment):
                raise
            self.learner.train(agent, self.known, seed)
            raise CandidateError(f"the learner {what_was_raised(error, short=True)}") from None
        return trained

    def scores(self, agents: Sequence[Arrays], environment: str) -> list[float]:
        return [self._score(agent, environment) for agent in agents]

    def _score(self, agent: Arrays, environment: str) -> float:
        try:
            score = self.learner.score(agent, environment)
        except CandidateError:
            return math.nan
        except Exception:
            if self.known in (None, environment):
                raise
            self.learner.score(agent, self.known)
            return math.nan
        try:
            return float(score)
        except (TypeError, ValueError):
            raise UsageError(
                f"The learner's score() gave {score!r:.80}. It should return a number."
            ) from None
