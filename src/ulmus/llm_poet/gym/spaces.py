"""Gymnasium's spaces as a network needs them: observations as its inputs, and its outputs as actions."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ulmus.core.errors import UsageError, needs_extra
from ulmus.llm_poet.exploration import Singles
from ulmus.llm_poet.policy import Doubles

with needs_extra("A Gymnasium environment", "simulators"):
    from gymnasium import Env, Space, spaces

Act = Callable[[Any], Any]  # from an observation to an action

OTHER_SPACES = "The agent was trained with other observations or actions than this environment has."


class Actions:
    """How our PPO's outputs become the actions of a space. From -1 to 1 spans a continuous one's bounds."""

    def __init__(self, space: Space[Any]) -> None:
        self._space: Any = space
        self.choices: list[int] = []  # the sizes of the groups of outputs, if the actions are discrete
        if isinstance(space, spaces.Box) and space.dtype is not None and space.dtype.kind == "f":
            is_bounded = np.isfinite(space.low) & np.isfinite(space.high)
            self.is_bounded = is_bounded.ravel()
            low, high = np.where(is_bounded, space.low, -1), np.where(is_bounded, space.high, 1)
            self._middle, self._reach = (high + low) / 2, (high - low) / 2
        elif isinstance(space, spaces.Discrete):
            self.choices = [int(space.n)]
        elif isinstance(space, spaces.MultiDiscrete):
            self.choices = space.nvec.ravel().tolist()
        elif isinstance(space, spaces.MultiBinary):
            self.choices = [2] * spaces.flatdim(space)
        else:
            raise UsageError(
                f"PPO cannot act in {space!r:.80}. Wrap the environment, so that its actions are a Box of "
                "floats, Discrete, MultiDiscrete or MultiBinary."
            )
        self.outputs = sum(self.choices) or spaces.flatdim(space)
        self._groups = list(pairwise(accumulate(self.choices, initial=0)))

    def __call__(self, outputs: Singles) -> Any:
        space = self._space
        if not self.choices:
            action = self._middle + self._reach * outputs.reshape(space.shape)
            return np.minimum(np.maximum(action, space.low), space.high).astype(space.dtype)
        return self.of_choices([outputs[start:stop].argmax() for start, stop in self._groups])

    def of_choices(self, chosen: Sequence[Any]) -> Any:
        """The discrete action that takes these members of the groups, counted from 0."""
        space = self._space
        if not space.shape:
            return int(space.start) + int(chosen[0])
        return (np.reshape(chosen, space.shape) + getattr(space, "start", 0)).astype(space.dtype)


def senses_of(environment: Env[Any, Any]) -> int:
    if not environment.observation_space.is_np_flattenable:
        raise UsageError(
            f"PPO cannot read {environment.observation_space!r:.80}. Wrap the environment, so that its "
            "observations are a fixed number of numbers."
        )
    return spaces.flatdim(environment.observation_space)


def flat(space: Space[Any], observation: Any) -> Doubles:
    """An observation as one row of numbers, in which a discrete one is a 1 among zeros."""
    return np.asarray(spaces.flatten(space, observation))
