"""POET on BipedalWalker's obstacle courses, as in Wang et al. 2019. It needs: pip install box2d pygame-ce"""

from itertools import pairwise

import gymnasium
import numpy as np
from gymnasium.envs.box2d import bipedal_walker as walker
from pydantic import BaseModel, Field

import ulmus


class Course(BaseModel):
    """Lengths are in metres, and the walker's legs are 2.3 long. An obstacle of size 0 is left out."""

    roughness: float = Field(0, ge=0, le=0.4, description="The most that the ground rises or falls in 0.5 m")
    stump: float = Field(0, ge=0, le=1.2, description="The height of the stumps")
    gap: float = Field(0, ge=0, le=2, description="The width of the pits")
    step: float = Field(0, ge=0, le=0.6, description="The height of each step of the stairs")
    spacing: float = Field(12, ge=3, le=12, description="The distance between obstacles")


def outline(course):
    """The corners of the ground, from left to right. It is the same in every episode."""
    rng = np.random.default_rng(0)
    level, stride = walker.TERRAIN_HEIGHT, walker.TERRAIN_STEP
    points = [(0.0, level), (walker.TERRAIN_STARTPAD * stride, level)]

    def go(*moves):
        for right, up in moves:
            points.append((points[-1][0] + right, points[-1][1] + up))

    kinds = [name for name in ("stump", "gap", "step") if getattr(course, name) >= 0.02]
    while points[-1][0] < walker.TERRAIN_LENGTH * stride:
        for _ in range(round(course.spacing * rng.uniform(0.7, 1.3) / stride)):
            go((stride, course.roughness * (rng.uniform(-1, 1) + 0.3 * (level - points[-1][1]))))
        match rng.choice(kinds) if kinds else None:
            case "stump":
                go((0, course.stump), (stride, 0), (0, -course.stump))
            case "gap":
                go((0, -2), (course.gap, 0), (0, 2))
            case "step":
                go(*[(0, course.step if points[-1][1] <= level else -course.step), (4 * stride, 0)] * 3)
    return points


class Walker(walker.BipedalWalker):
    """Gymnasium's walker on our ground. It has no public way to set that, so a private method is replaced."""

    def __init__(self, course):
        super().__init__(render_mode="rgb_array")  # so that it is filmed
        self.course = course

    def _generate_terrain(self, hardcore):
        self.terrain, self.terrain_poly = [], []
        for left, right in pairwise(outline(self.course)):
            self.fd_edge.shape.vertices = [left, right]
            self.terrain.append(edge := self.world.CreateStaticBody(fixtures=self.fd_edge))
            edge.color1 = edge.color2 = 60, 110, 50
            self.terrain_poly.append(([left, right, (right[0], 0), (left[0], 0)], (102, 153, 76)))


def make(course):
    return gymnasium.wrappers.TimeLimit(Walker(course), 1600)


SETTINGS = {
    "environment": make,
    "parameters": Course,
    "description": "A two-legged robot walks. The whole course earns about 300, and a fall costs 100.",
    "criterion": (50, 230),
    "ready": 200,
    "iterations": 210,
    "transfer_every": 30,
}

if __name__ == "__main__":
    result = ulmus.poet(**SETTINGS, out="runs/walker")
    print(result.summary()["result"], result.report(), sep="\n")
