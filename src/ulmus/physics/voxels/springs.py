"""One sub-step of the springs, for four worlds at once and up to some island. Every point has a mass of 1."""

import math

from ulmus.physics.voxels.lanes import (
    LANES,
    Floats,
    Lanes,
    X,
    Y,
    add_to,
    any_below,
    below,
    compiled,
    inlined,
    load,
    maximum,
    minimum,
    sqrt,
    store,
)
from ulmus.physics.voxels.mesh import POINTS, RIGID, SPRINGS, Mesh
from ulmus.physics.voxels.state import State
from ulmus.physics.voxels.world import SIZE

_DRAG = 0.1
_FLOOR = 1.4e7  # its stiffness
_CREEP = 0.006  # the share of the way from its length to its goal at which a spring is at rest
_GIVE, _RIGID_GIVE = 0.25, 0.03  # the strain past which a length is corrected


@inlined
def tanh(x: float) -> float:
    """Friction nearly always asks for a small one, which the series gives to the last digit."""
    if abs(x) > 0.01:
        return math.tanh(x)
    square = x * x
    return x * (1 - square * (1 / 3 - square * (2 / 15 - square * (17 / 315))))


@inlined
def _span(points: Floats, a: int, b: int) -> tuple[Lanes, Lanes]:
    return load(points, b, X) - load(points, a, X), load(points, b, Y) - load(points, a, Y)


@inlined
def _pull(mesh: Mesh, state: State, island: int, points: Floats, first: bool) -> None:
    for spring in range(mesh.islands[island, SPRINGS]):
        a, b = mesh.ends[spring, 0], mesh.ends[spring, 1]
        x, y = _span(points, a, b)
        length = sqrt(x * x + y * y)
        if first:
            store(state.lengths, spring, Y, length + (load(state.lengths, spring, X) - length) * _CREEP)
        tension = (length - load(state.lengths, spring, Y)) * mesh.stiffness[spring] / length
        add_to(state.force, a, x * tension, y * tension)
        add_to(state.force, b, 0.0 - x * tension, 0.0 - y * tension)


@inlined
def _floor(state: State, point: int, points: Floats, rates: Floats) -> None:
    for lane in range(LANES):
        push = -_FLOOR * points[point, Y + lane]
        if push > 0:
            state.force[point, Y + lane] += push
            state.force[point, X + lane] -= 2 * push * tanh(0.2 * push * rates[point, X + lane])


@inlined
def _stage(
    mesh: Mesh,
    state: State,
    island: int,
    points: Floats,
    rates: Floats,
    first: bool,
    weight: float,
    ahead: Lanes,
) -> None:
    """Add the slopes at these positions and velocities to the sums, and move the probe `ahead` by them."""
    _pull(mesh, state, island, points, first)
    for point in range(mesh.islands[island, POINTS]):
        if any_below(load(points, point, Y), 0.0):
            _floor(state, point, points, rates)
        _probe(state, point, X, load(rates, point, X), first, weight, ahead)
        _probe(state, point, Y, load(rates, point, Y), first, weight, ahead)


@inlined
def _probe(
    state: State, point: int, axis: int, rate: Lanes, first: bool, weight: float, ahead: Lanes
) -> None:
    force = load(state.force, point, axis) - _DRAG * rate
    store(state.travel, point, axis, rate if first else load(state.travel, point, axis) + weight * rate)
    store(state.impulse, point, axis, force if first else load(state.impulse, point, axis) + weight * force)
    store(state.probe, point, axis, load(state.position, point, axis) + ahead * rate)
    store(state.rate, point, axis, load(state.velocity, point, axis) + ahead * force)
    store(state.force, point, axis, load(state.outer, point, axis))


@inlined
def integrate(mesh: Mesh, state: State, island: int, time: Lanes) -> None:
    """By RK4. As in Evolution Gym, pinned points give way within its stages, and are then put back."""
    for point in range(mesh.islands[island, POINTS]):
        for axis in (X, Y):
            store(state.previous, point, axis, load(state.position, point, axis))
            store(state.force, point, axis, load(state.outer, point, axis))
    _stage(mesh, state, island, state.position, state.velocity, True, 1.0, time * 0.5)
    for stage in range(3):
        weight, ahead = (1.0 if stage == 2 else 2.0), time * (0.5 if stage == 0 else 1.0)
        _stage(mesh, state, island, state.probe, state.rate, False, weight, ahead)
    sixth = time / 6.0
    for point in range(mesh.islands[island, POINTS]):
        if not mesh.free[point]:
            continue
        add_to(
            state.position, point, sixth * load(state.travel, point, X), sixth * load(state.travel, point, Y)
        )
        add_to(
            state.velocity,
            point,
            sixth * load(state.impulse, point, X),
            sixth * load(state.impulse, point, Y),
        )


@inlined
def _limit(
    mesh: Mesh, seen: Floats, moved: Floats, ends: tuple[int, int], low: float, high: float, share: float
) -> None:
    """Move each end by a share of the length beyond the limits."""
    a, b = ends
    x, y = _span(seen, a, b)
    square = x * x + y * y
    room = minimum(square - low * low, high * high - square)
    if any_below(room, 0.0):
        length = sqrt(square)
        excess = (length - minimum(maximum(length, low), high)) * share / length * below(room, 0.0)
        if mesh.free[a]:
            add_to(moved, a, x * excess, y * excess)
        if mesh.free[b]:
            add_to(moved, b, 0.0 - x * excess, 0.0 - y * excess)


@compiled
def limit_lengths(mesh: Mesh, state: State, island: int) -> None:
    """All springs at once, and then the sides of rigid voxels in turn. Velocities stay as they are."""
    for point in range(mesh.islands[island, POINTS]):
        for axis in (X, Y):
            store(state.probe, point, axis, load(state.position, point, axis))
    for spring in range(mesh.islands[island, SPRINGS]):
        ends, length = (mesh.ends[spring, 0], mesh.ends[spring, 1]), mesh.length[spring]
        _limit(mesh, state.probe, state.position, ends, length * (1 - _GIVE), length * (1 + _GIVE), 0.4)
    for side in range(mesh.islands[island, RIGID]):
        ends = mesh.rigid[side, 0], mesh.rigid[side, 1]
        low, high = SIZE * (1 - _RIGID_GIVE), SIZE * (1 + _RIGID_GIVE)
        _limit(mesh, state.position, state.position, ends, low, high, 0.25)
