"""All that changes while four copies of a world are simulated, and the room in which that is worked out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ulmus.physics.voxels.lanes import LANES, Floats, Indices, table
from ulmus.physics.voxels.mesh import Mesh
from ulmus.physics.voxels.world import SIZE

_NEAR_EACH = 32  # pairs for each movable voxel. More would mean that bodies have collapsed into each other


class State(NamedTuple):
    # A row for each point.
    position: Floats
    velocity: Floats
    previous: Floats  # the position one sub-step ago
    listed: Floats  # and when `near` was made
    outer: Floats  # gravity and contact forces
    # For each lane, its steps so far and the last of its islands that is simulated.
    age: NDArray[np.int64]
    awake: NDArray[np.int64]
    # A row for each spring: its goal as X, and its rest length as Y.
    lengths: Floats
    # For each lane, the pairs of a point and a voxel that may soon touch.
    near: Indices
    near_count: NDArray[np.int64]
    # Surface voxels by the cell of their lower left corner, as linked lists that end in -1.
    first: NDArray[np.int32]
    following: NDArray[np.int32]
    boxes: Floats  # left, bottom, right and top
    # Scratch.
    probe: Floats
    rate: Floats
    force: Floats
    travel: Floats
    impulse: Floats
    low: Floats
    high: Floats
    notes: Floats


def blank(mesh: Mesh) -> State:
    """Each lane is still to be put at its start."""
    corners = mesh.pose[mesh.corners]
    boxes = np.hstack([corners.min(1), corners.max(1)])
    first = np.full((mesh.pose.max(0) / SIZE + 8).astype(int), -1, np.int32)
    following = np.full(len(boxes), -1, np.int32)
    for voxel in range(mesh.movable, len(boxes)):
        cell = tuple((boxes[voxel, :2] / SIZE).astype(int))
        following[voxel], first[cell] = first[cell], voxel
    return State(
        **{name: table(len(mesh.pose)) for name in ("position", "velocity", "previous", "listed", "outer")},
        **{name: table(mesh.sprung) for name in ("probe", "rate", "force", "travel", "impulse")},
        lengths=table(len(mesh.ends) + 1),
        age=np.zeros(LANES, np.int64),
        awake=np.zeros(LANES, np.int64),
        near=np.zeros((LANES, _NEAR_EACH * mesh.movable + 64, 2), np.uint32),
        near_count=np.zeros(LANES, np.int64),
        first=first,
        following=following,
        boxes=boxes,
        low=table(mesh.skin),
        high=table(mesh.skin),
        notes=table(2),
    )
