"""A tiny Gymnasium environment for POET: pick the door that the sign shows, where the sign may be noisy."""

from typing import Literal

import gymnasium
import numpy as np
from pydantic import BaseModel, Field

import ulmus


class Hall(BaseModel):
    noise: float = Field(0, ge=0, le=2, description="How blurred the sign is")
    length: int = Field(3, ge=1, le=6)
    paint: Literal["red", "blue"] = "red"


class Doors(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gymnasium.spaces.Discrete(3, start=1)
    render_mode = "rgb_array"

    def __init__(self, hall):
        self.hall = hall

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.sign(), {}

    def sign(self):
        self.door = int(self.np_random.integers(3))
        return np.eye(3)[self.door] + self.hall.noise * self.np_random.normal(size=3)

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        reward = (action == self.door + 1) / self.hall.length
        return self.sign(), reward, False, self.steps >= self.hall.length, {}

    def render(self):
        return np.full((20, 30, 3), 40 * self.steps, np.uint8)


SETTINGS = {"iterations": 4, "updates": 1, "population": 2, "transfer_every": 2, "reproduce_every": 2}
SETTINGS |= {"children": 4, "episodes": 5, "criterion": (-1, 2), "ready": -1, "workers": 1, "progress": False}


def poet(out="run", **settings):
    return ulmus.poet(out=out, **{"environment": Doors, "parameters": Hall} | SETTINGS | settings)
