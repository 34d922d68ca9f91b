"""POET on a grid world: reach the green goal, around walls and lava and against gusts of wind."""

import gymnasium
import numpy as np
from pydantic import BaseModel, Field

import ulmus


class Level(BaseModel):
    size: int = Field(5, ge=4, le=20, description="Cells along each side")
    walls: float = Field(0, ge=0, le=0.3, description="The share of cells that block the way")
    lava: float = Field(0, ge=0, le=0.3, description="The share of cells that end the episode")
    wind: float = Field(0, ge=0, le=0.3, description="The chance that a step goes in a random direction")


FLOOR, WALL, LAVA, GOAL, AGENT = range(5)
COLOURS = np.array([(240, 243, 245), (93, 106, 112), (235, 110, 50), (31, 160, 90), (40, 90, 200)], np.uint8)
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
SIGHT = 2  # cells in each direction


class Grid(gymnasium.Env):
    """Each episode has a new map. The agent sees the cells around it, and where the goal lies."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    render_mode = "rgb_array"  # so that it is filmed
    action_space = gymnasium.spaces.Discrete(len(MOVES))
    observation_space = gymnasium.spaces.Box(-1, 1, (2 * (2 * SIGHT + 1) ** 2 + 2,))

    def __init__(self, level):
        self.level = level

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        level, rng = self.level, self.np_random
        shares = 1 - level.walls - level.lava, level.walls, level.lava
        self.cells = np.pad(rng.choice(3, (level.size,) * 2, p=shares), SIGHT, constant_values=WALL)
        self.at = SIGHT + np.array([rng.integers(level.size), 0])
        self.goal = SIGHT + np.array([rng.integers(level.size), level.size - 1])
        self.cells[*self.at], self.cells[*self.goal] = FLOOR, GOAL
        return self.observe(), {}

    def step(self, action):
        is_blown = self.np_random.random() < self.level.wind
        to = self.at + MOVES[self.np_random.integers(len(MOVES)) if is_blown else action]
        if (cell := self.cells[*to]) != WALL:
            self.at = to
        return self.observe(), float(cell == GOAL), cell in (LAVA, GOAL), False, {}

    def observe(self):
        y, x = self.at
        near = self.cells[y - SIGHT : y + SIGHT + 1, x - SIGHT : x + SIGHT + 1].ravel()
        return np.concatenate(
            [near == WALL, near == LAVA, np.tanh((self.goal - self.at) / 2)], dtype=np.float32
        )

    def render(self):
        cells = self.cells.copy()
        cells[*self.at] = AGENT
        scale = 240 // (self.level.size + 2)
        return COLOURS[cells[SIGHT - 1 : 1 - SIGHT, SIGHT - 1 : 1 - SIGHT]].repeat(scale, 0).repeat(scale, 1)


def make(level):
    return gymnasium.wrappers.TimeLimit(Grid(level), 5 * level.size)


SETTINGS = {
    "environment": make,
    "parameters": Level,
    "description": "Cross a grid to a goal. The score is the share of episodes that get there.",
    "criterion": (0.2, 0.7),
    "episodes": 25,
    "updates": 8,
}

if __name__ == "__main__":
    result = ulmus.poet(**SETTINGS, out="runs/grid")
    print(result.summary()["result"], result.report(), sep="\n")
