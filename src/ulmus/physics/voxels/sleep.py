"""Ground that nothing has come near does the same in every episode, so it is played from a recording.

A lane's islands wake from left to right, and stay awake. The recording is exact, so no result changes.
"""

from typing import NamedTuple

import numpy as np

from ulmus.physics.voxels.lanes import Floats, X, Y, compiled
from ulmus.physics.voxels.mesh import POINTS, Mesh
from ulmus.physics.voxels.state import State
from ulmus.physics.voxels.world import SIZE

# How far to the right of a point something may be touched within a step. A robot is the faster.
_ROBOT_REACH, _REACH = 3 * SIZE, 1.5 * SIZE


class Recording(NamedTuple):
    """Of a world whose robot is away."""

    frames: Floats  # after each step, for each point: its position, its velocity and its previous position
    left: Floats  # for each island, the least x that it or a later one ever has


def frame(mesh: Mesh, state: State) -> Floats:
    """Of the first lane."""
    tables = state.position, state.velocity, state.previous
    return np.hstack([table[: mesh.sprung, [X, Y]] for table in tables])


def recording(mesh: Mesh, frames: list[Floats]) -> Recording:
    stacked = np.array(frames, float).reshape(len(frames), mesh.sprung, 6)
    least = np.vstack([mesh.pose[: mesh.sprung, 0], stacked[..., 0]]).min(0)
    onwards = np.minimum.accumulate(least[::-1])[::-1]
    return Recording(stacked, np.append(-np.inf, onwards[mesh.islands[:-1, POINTS]]))


@compiled
def wake(mesh: Mesh, state: State, recorded: Recording, lane: int) -> bool:
    """Says whether an island woke. All do when the recording ends."""
    before, point = state.awake[lane], 0
    right = -np.inf if state.age[lane] < len(recorded.frames) else np.inf
    while state.awake[lane] + 1 < len(mesh.islands):
        while point < mesh.islands[state.awake[lane], POINTS]:
            if mesh.free[point]:
                reach = _REACH if mesh.body[point] else _ROBOT_REACH
                right = max(right, state.position[point, X + lane] + reach)
            point += 1
        if right < recorded.left[state.awake[lane] + 1]:
            break
        state.awake[lane] += 1
    return bool(state.awake[lane] > before)


@compiled
def play(mesh: Mesh, state: State, recorded: Recording, lane: int) -> None:
    """The step of the islands that sleep."""
    for point in range(mesh.islands[state.awake[lane], POINTS], mesh.sprung):
        row = recorded.frames[state.age[lane], point]
        for side, axis in enumerate((X + lane, Y + lane)):
            state.position[point, axis] = row[side]
            state.velocity[point, axis] = row[2 + side]
            state.previous[point, axis] = row[4 + side]
    state.age[lane] += 1
