"""The forces between a corner and a voxel that it has entered, in one world."""

import math

from ulmus.physics.voxels.lanes import Floats, X, Y, compiled, inlined
from ulmus.physics.voxels.mesh import Mesh
from ulmus.physics.voxels.springs import tanh
from ulmus.physics.voxels.state import State

SUB_STEP = 1e-4  # seconds

_STIFFNESS, _PRELOAD = 2.1e6, 0.005
_DAMPING = 140.0
_GRIP, _FRICTION = 0.2, 1200.0
_PARALLEL = 1e-4  # sides whose cross product is smaller do not cross

_Vector = tuple[float, float]


@inlined
def _between(points: Floats, lane: int, a: int, b: int) -> _Vector:
    return points[b, X + lane] - points[a, X + lane], points[b, Y + lane] - points[a, Y + lane]


@inlined
def _cross(u: _Vector, v: _Vector) -> float:
    return u[0] * v[1] - u[1] * v[0]


@inlined
def _is_inside(mesh: Mesh, points: Floats, lane: int, point: int, voxel: int) -> bool:
    """One of its two triangles, or on an edge."""
    a = _between(points, lane, point, mesh.corners[voxel, 0])
    b = _between(points, lane, point, mesh.corners[voxel, 1])
    c = _between(points, lane, point, mesh.corners[voxel, 2])
    d = _between(points, lane, point, mesh.corners[voxel, 3])
    diagonal = _cross(c, a)
    upper = min(diagonal * _cross(a, b), diagonal * _cross(b, c))
    return max(upper, min(diagonal * _cross(a, d), diagonal * _cross(d, c))) >= 0


@inlined
def _crosses(points: Floats, lane: int, one: tuple[int, int], other: tuple[int, int]) -> bool:
    u, v = _between(points, lane, one[0], one[1]), _between(points, lane, other[0], other[1])
    offset, area = _between(points, lane, one[0], other[0]), _cross(u, v)
    sign = math.copysign(1.0, area)
    t, s = sign * _cross(offset, v), sign * _cross(offset, u)
    return (abs(area) >= _PARALLEL) & (min(t, s) >= 0) & (max(t, s) <= abs(area))


@inlined
def _speed(state: State, lane: int, point: int, x: float, y: float) -> float:
    """Along a direction, over the last sub-step, length limits included."""
    across = state.position[point, X + lane] - state.previous[point, X + lane]
    up = state.position[point, Y + lane] - state.previous[point, Y + lane]
    return float(across * x + up * y) * (1 / SUB_STEP)


@inlined
def _push(state: State, lane: int, point: int, a: int, b: int, times: float) -> None:
    """The point, out through the side from `a` to `b`."""
    side = _between(state.position, lane, a, b)
    scale = 1 / math.sqrt(side[0] * side[0] + side[1] * side[1])
    x, y = -side[1] * scale, side[0] * scale
    push = _STIFFNESS * (_PRELOAD + abs(_cross(side, _between(state.position, lane, a, point))) * scale)
    rub = -_FRICTION * _GRIP * push * tanh(_speed(state, lane, point, -y, x) / (_GRIP * push))
    for end, share in ((point, 1.0), (a, -0.5), (b, -0.5)):
        normal = share * push - abs(share) * _DAMPING * _speed(state, lane, end, x, y)
        state.outer[end, X + lane] += times * (normal * x - share * rub * y)
        state.outer[end, Y + lane] += times * (normal * y + share * rub * x)


@inlined
def _eject(mesh: Mesh, state: State, lane: int, point: int, voxel: int) -> None:
    """For each voxel that has the point: by the nearest exposed side that its sides there cross."""
    points = state.position
    for arm in range(mesh.arm_count[point]):
        inward, outward = (mesh.arms[point, arm, 0], point), (point, mesh.arms[point, arm, 1])
        least, way = math.inf, (point, point)
        for k in range(4):
            if not mesh.exposed[voxel, k]:
                continue
            side = mesh.corners[voxel, k], mesh.corners[voxel, (k + 1) & 3]
            if _crosses(points, lane, inward, side) | _crosses(points, lane, outward, side):
                along = _between(points, lane, side[0], side[1])
                area = _cross(along, _between(points, lane, side[0], point))
                square = area * area / (along[0] * along[0] + along[1] * along[1])
                if square < least:
                    least, way = square, side
        if least < math.inf:
            # Evolution Gym meets each pair of voxels in one body twice.
            _push(state, lane, point, way[0], way[1], 1.0 + (mesh.body[point] == mesh.body[way[0]]))


@compiled
def add_contacts(mesh: Mesh, state: State, lane: int) -> None:
    for pair in range(state.near_count[lane]):
        point, voxel = state.near[lane, pair, 0], state.near[lane, pair, 1]
        if _is_inside(mesh, state.position, lane, point, voxel):
            _eject(mesh, state, lane, point, voxel)
