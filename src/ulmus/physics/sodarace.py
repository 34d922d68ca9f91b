"""A Sodarace trial: stand the walker on the ground, let it settle, then run its muscles."""

import itertools
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from ulmus.physics.solver import RADIUS, STEP, simulate
from ulmus.physics.terrain import TERRAINS, Terrain
from ulmus.physics.walker import Walker

SETTLE_STEPS = round(3 / STEP)
RUN_STEPS = round(30 / STEP)


def first_pose(walker: Walker) -> NDArray[np.float64]:
    """The joints, moved so that the leftmost is at x = 0 and the lowest rests on the ground."""
    return np.asarray(walker.joints - walker.joints.min(axis=0) + (0.0, RADIUS))


def strokes(walker: Walker) -> NDArray[np.float64]:
    """How far each muscle's length swings: its amplitude, up to half its length."""
    return np.clip(walker.amplitudes, -walker.lengths / 2, walker.lengths / 2)


def _interleaved(links: list[list[int]]) -> list[int]:
    """The links in rounds whose members share no joint, so that the processor solves them side by side."""
    busy: dict[int, set[int]] = defaultdict(set)
    rounds = []
    for a, b in links:
        rounds.append(next(n for n in itertools.count() if n not in busy[a] and n not in busy[b]))
        busy[a].add(rounds[-1])
        busy[b].add(rounds[-1])
    return sorted(range(len(links)), key=rounds.__getitem__)


def trial(walker: Walker, terrain: Terrain, frames: int = 1) -> NDArray[np.float64]:
    """Joint positions, (frames + 1, joints, 2), from the end of settling to the end of the trial."""
    floor, ceiling = terrain.around(0.0, walker.width)
    order = _interleaved(walker.links.tolist())
    muscles = walker.lengths[order], strokes(walker)[order], 2 * np.pi * walker.phases[order]
    steps = SETTLE_STEPS, RUN_STEPS // frames, frames
    poses: NDArray[np.float64] = simulate(
        first_pose(walker), walker.links[order], *muscles, floor, ceiling, *steps
    )
    return poses


def distance(poses: NDArray[np.float64]) -> float:
    """How far every joint went in one direction. A body that topples leaves a foot behind, and gets 0."""
    moved = poses[-1, :, 0] - poses[0, :, 0]
    return float(max(0.0, moved.min(), -moved.max()))


def compile_solver() -> None:
    """Takes some seconds the first time on a machine, and is then cached."""
    trial(Walker(np.eye(2), np.array([[0, 1]]), np.zeros(1), np.zeros(1)), TERRAINS["flat"])
