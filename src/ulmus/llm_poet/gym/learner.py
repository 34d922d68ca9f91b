"""The learner for a user's Gymnasium environments: our PPO, or that of Stable-Baselines3."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from ulmus.core.errors import CandidateError, UlmusError
from ulmus.core.scripts import what_was_raised
from ulmus.llm_poet import ppo
from ulmus.llm_poet.gym.actions import acting
from ulmus.llm_poet.gym.environments import Environments
from ulmus.llm_poet.gym.episodes import Together, rewards, seeded_globals
from ulmus.llm_poet.pairs import Arrays
from ulmus.llm_poet.policy import Policy

FIRST_FRESH = 1_000_000  # the seed of the first episode that no choice of an agent is based on
_FRESH = 4  # times as many of those as an agent is chosen on


@dataclass(frozen=True)
class GymLearner:
    """A score is the mean return of some episodes with fixed seeds, and with no noise on the actions."""

    environments: Environments
    first: str  # the first seed, in which a fault is the setup's and not the environment's
    episodes: int
    updates: int
    sb3: Mapping[str, Any] | None  # its options, if it is the one to train

    def train(self, agent: Arrays | None, environment: str, seed: int) -> Arrays:
        with _explained(environment), seeded_globals(seed), contextlib.ExitStack() as stack:
            copies = [
                stack.enter_context(self.environments.opened(environment)) for _ in range(ppo.ENVIRONMENTS)
            ]
            if self.sb3 is not None:
                from ulmus.llm_poet.gym import sb3

                return sb3.train(agent, copies, self.updates, self.sb3, seed)
            together = Together(copies, rng := np.random.default_rng(seed))
            actions = together.actions
            policy = (
                Policy(agent) if agent else Policy.new(together.senses, actions.outputs, rng, actions.choices)
            )
            ppo.train(policy, together, self.updates, rng)
            return policy.arrays()

    def scores(self, agents: Sequence[Arrays], environment: str) -> list[float]:
        return [self._score(agent, environment, range(self.episodes)) for agent in agents]

    def fresh_scores(self, agents: Sequence[Arrays], environment: str) -> list[float]:
        seeds = range(FIRST_FRESH, FIRST_FRESH + _FRESH * self.episodes)
        return [self._score(agent, environment, seeds) for agent in agents]

    def _score(self, agent: Arrays, text: str, seeds: range) -> float:
        """Each agent gets a new environment, since a simulator may keep something from earlier episodes."""
        try:
            with _explained(text), seeded_globals(seeds[0]), self.environments.opened(text) as environment:
                act = acting(agent, environment)
                return fmean(sum(rewards(environment, act, seed)) for seed in seeds)
        except UlmusError:
            if text == self.first:
                raise
            self._score(agent, self.first, seeds[:1])
            return math.nan


@contextlib.contextmanager
def _explained(text: str) -> Iterator[None]:
    try:
        yield
    except UlmusError:
        raise
    except CandidateError as error:
        raise UlmusError(f"The environment {text:.300} cannot be used: {error}.") from None
    except Exception as error:
        raise UlmusError(f"The environment {text:.300} {what_was_raised(error)}") from error
