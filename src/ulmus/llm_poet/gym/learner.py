"""The learner for a user's Gymnasium environments: our PPO, or that of Stable-Baselines3."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from ulmus.core.errors import CandidateError, UlmusError
from ulmus.core.scripts import what_was_raised
from ulmus.core.seeding import stream
from ulmus.llm_poet import ppo
from ulmus.llm_poet.gym.acting import acting
from ulmus.llm_poet.gym.environments import Environments
from ulmus.llm_poet.gym.episodes import Together, rewards, seeded_globals
from ulmus.llm_poet.pairs import Arrays
from ulmus.llm_poet.policy import Policy

T = TypeVar("T")

_FRESH = 4  # times as many episodes as an agent is chosen on give the score that is reported


@dataclass(frozen=True)
class GymLearner:
    """A score is the mean return of some episodes with fixed seeds, and with no noise on the actions."""

    environments: Environments
    first: str  # the first seed, in which a fault is the setup's and not the environment's
    episodes: int
    updates: int
    sb3: Mapping[str, Any] | None  # its options, if it is the one to train
    seed: int  # the run's

    @property
    def seeds(self) -> range:
        """The seeds of the episodes on which an agent is chosen."""
        start = stream(self.seed, 0, "episodes").getrandbits(30)
        return range(start, start + self.episodes)

    @property
    def fresh_seeds(self) -> range:
        return range(self.seeds.stop, self.seeds.stop + _FRESH * self.episodes)

    def train(self, agent: Arrays | None, environment: str, seed: int) -> Arrays:
        return self._blamed(partial(self._train, agent, seed), environment)

    def _train(self, agent: Arrays | None, seed: int, environment: str) -> Arrays:
        with seeded_globals(seed), contextlib.ExitStack() as stack:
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
        return [self._score(agent, environment, self.seeds) for agent in agents]

    def fresh_scores(self, agents: Sequence[Arrays], environment: str) -> list[float]:
        return [self._score(agent, environment, self.fresh_seeds) for agent in agents]

    def _score(self, agent: Arrays, environment: str, seeds: range) -> float:
        try:
            return self._blamed(partial(self._mean_return, agent, seeds), environment)
        except CandidateError:
            return math.nan

    def _mean_return(self, agent: Arrays, seeds: range, text: str) -> float:
        """Each agent gets a new environment, since a simulator may keep something from earlier episodes."""
        with seeded_globals(seeds[0]), self.environments.opened(text) as environment:
            act = acting(agent, environment)
            return fmean(sum(rewards(environment, act, seed)) for seed in seeds)

    def _blamed(self, work: Callable[[str], T], environment: str) -> T:
        """Do the work in an environment. A fault is that one's own if the same works in the first seed."""
        try:
            return work(environment)
        except Exception as error:
            is_first, is_explained = environment == self.first, isinstance(error, CandidateError | UlmusError)
            reason = str(error) if is_explained else f"it {what_was_raised(error, short=not is_first)}"
            if is_first:
                raise UlmusError(f"The first seed's environment cannot be used: {reason}") from error
        self._blamed(work, self.first)
        raise CandidateError(reason)
