"""Playing a user's environments: one episode at a time to score or film it, and several at once to train."""

import contextlib
import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import Env

from ulmus.core.errors import CandidateError
from ulmus.llm_poet.exploration import Singles
from ulmus.llm_poet.gym.spaces import Act, Actions, flat, senses_of
from ulmus.llm_poet.policy import Doubles
from ulmus.llm_poet.ppo import Flags

MAX_STEPS = 100_000  # of an episode that is scored


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed the global random generators for a while, since many environments draw from them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def rewards(environment: Env[Any, Any], act: Act, seed: int) -> Iterator[float]:
    """Play an episode. The first reward is 0, and comes before any step."""
    seen, _ = environment.reset(seed=seed)
    yield 0.0
    for _ in range(MAX_STEPS):
        seen, reward, ended, timed_out, _ = environment.step(act(seen))
        if not math.isfinite(reward := float(reward)):
            raise CandidateError(f"it gave a reward of {reward}")
        yield reward
        if ended or timed_out:
            return
    raise CandidateError(
        f"an episode went on for {MAX_STEPS:,} steps. Wrap it in gymnasium.wrappers.TimeLimit"
    )


class Together:
    """Environments as our PPO takes them. A step that gives no finite numbers ends its episode."""

    def __init__(self, environments: Sequence[Env[Any, Any]], rng: np.random.Generator) -> None:
        self._environments, self._rng, self.count = environments, rng, len(environments)
        self._space, self.actions = environments[0].observation_space, Actions(environments[0].action_space)
        self.senses = senses_of(environments[0])
        self._seen, self._timed_out = np.zeros((self.count, self.senses)), np.zeros(self.count, bool)

    def reset(self, which: Flags) -> Doubles:
        for at in np.flatnonzero(which).tolist():
            seen, _ = self._environments[at].reset(seed=int(self._rng.integers(2**31)))
            self._seen[at] = flat(self._space, seen)
        return np.nan_to_num(self._seen, posinf=0, neginf=0)

    def step(self, actions: Singles) -> tuple[Doubles, Doubles, Flags]:
        earned, ended = np.empty(self.count), np.empty(self.count, bool)
        for at, environment in enumerate(self._environments):
            seen, reward, ended[at], self._timed_out[at], _ = environment.step(self.actions(actions[at]))
            self._seen[at], earned[at] = flat(self._space, seen), float(reward)
        if (broken := ~np.isfinite(self._seen.sum(1) + earned)).any():
            self._seen[broken], earned[broken], ended[broken] = 0, 0, True
        return self._seen.copy(), earned, ended

    def timed_out(self) -> Flags:
        return self._timed_out
