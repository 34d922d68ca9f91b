"""One step of four worlds: 30 sub-steps under one action each."""

import math

import numpy as np
from numpy.typing import NDArray

from ulmus.physics.voxels.contacts import SUB_STEP, add_contacts
from ulmus.physics.voxels.lanes import (
    LANES,
    Floats,
    Lanes,
    X,
    Y,
    below,
    compiled,
    inlined,
    load,
    maximum,
    minimum,
    store,
)
from ulmus.physics.voxels.mesh import POINTS, Mesh
from ulmus.physics.voxels.nearness import SLACK, drift, relist
from ulmus.physics.voxels.sleep import Recording, play, wake
from ulmus.physics.voxels.springs import integrate, limit_lengths
from ulmus.physics.voxels.state import State
from ulmus.physics.voxels.world import SIZE

LEAST_ACTION, MOST_ACTION = 0.6, 1.6
SUB_STEPS = 30
_GRAVITY = 110.0

Flags = NDArray[np.bool_]


@compiled
def restart(mesh: Mesh, state: State, lane: int) -> None:
    for point in range(len(mesh.pose)):
        for side, axis in enumerate((X + lane, Y + lane)):
            state.position[point, axis] = state.previous[point, axis] = mesh.pose[point, side]
            state.velocity[point, axis] = 0.0
    for spring in range(len(mesh.ends)):
        state.lengths[spring, X + lane] = mesh.length[spring]
    state.age[lane] = state.awake[lane] = 0
    relist(mesh, state, lane)


@inlined
def _actuate(mesh: Mesh, state: State, lane: int, action: Floats) -> None:
    """A side of two actuators takes their mean. Its rest length counts them, and is set anew later."""
    lengths = state.lengths
    for spring in mesh.driven.flat:
        lengths[spring, X + lane] = lengths[spring, Y + lane] = 0.0
    for actuator in range(len(mesh.driven)):
        goal = SIZE * min(max(action[actuator], LEAST_ACTION), MOST_ACTION)
        for spring in mesh.driven[actuator]:
            lengths[spring, Y + lane] += 1
            lengths[spring, X + lane] += (goal - lengths[spring, X + lane]) / lengths[spring, Y + lane]


@inlined
def _tangles(mesh: Mesh, state: State) -> Lanes:
    """How many ordered pairs of the robot's voxels have boxes that overlap, though they are no neighbours."""
    points, low, high = state.position, state.low, state.high
    for voxel in range(mesh.skin):
        for axis in (X, Y):
            a, b = load(points, mesh.corners[voxel, 0], axis), load(points, mesh.corners[voxel, 1], axis)
            c, d = load(points, mesh.corners[voxel, 2], axis), load(points, mesh.corners[voxel, 3], axis)
            store(low, voxel, axis, minimum(minimum(a, b), minimum(c, d)))
            store(high, voxel, axis, maximum(maximum(a, b), maximum(c, d)))
    apart = load(low, 0, X) * 0.0
    for pair in range(len(mesh.strangers)):
        one, other = mesh.strangers[pair, 0], mesh.strangers[pair, 1]
        x = maximum(load(low, one, X) - load(high, other, X), load(low, other, X) - load(high, one, X))
        y = maximum(load(low, one, Y) - load(high, other, Y), load(low, other, Y) - load(high, one, Y))
        apart = apart + below(0.0, maximum(x, y))
    return (float(len(mesh.strangers)) - apart) * 2.0


@compiled
def step(mesh: Mesh, state: State, recorded: Recording, actions: Floats, steady: Flags) -> None:
    """Only the lanes that are `steady` move. One that becomes unstable loses its flag."""
    notes = state.notes  # a row for times and the points that are awake, and one for drifts and tangles
    island = 0
    for lane in range(len(steady)):
        if steady[lane]:
            _actuate(mesh, state, lane, actions[lane])
            if wake(mesh, state, recorded, lane):
                steady[lane] = relist(mesh, state, lane)
            island = max(island, state.awake[lane])
            notes[0, Y + lane] = mesh.islands[state.awake[lane], POINTS]
    points = mesh.islands[island, POINTS]
    for _ in range(SUB_STEPS):
        for point in range(points):
            store(state.outer, point, X, 0.0)
            store(state.outer, point, Y, -_GRAVITY)
        for lane in range(LANES):
            moves = lane < len(steady) and steady[lane]
            notes[0, lane] = SUB_STEP if moves else 0.0
            if moves:
                add_contacts(mesh, state, lane)
        integrate(mesh, state, island, load(notes, 0, X))
        limit_lengths(mesh, state, island)
        store(notes, 1, X, drift(state, points, load(notes, 0, Y)))
        store(notes, 1, Y, _tangles(mesh, state))
        for lane in range(len(steady)):
            if steady[lane] and notes[1, X + lane] > SLACK:
                steady[lane] = relist(mesh, state, lane)
            steady[lane] &= notes[1, Y + lane] <= mesh.skin
    for lane in range(len(steady)):
        if steady[lane]:
            play(mesh, state, recorded, lane)
        total = 0.0
        for point in range(mesh.sprung):
            total += abs(state.velocity[point, X + lane]) + abs(state.position[point, Y + lane])
        steady[lane] &= math.isfinite(total) and total < 1e6 * mesh.sprung
