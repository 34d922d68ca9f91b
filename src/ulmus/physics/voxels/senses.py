"""What a robot observes: its mean velocity, its orientation, its shape and the ground around it."""

import math

from ulmus.physics.voxels.lanes import Floats, X, Y, compiled, inlined
from ulmus.physics.voxels.mesh import Mesh
from ulmus.physics.voxels.state import State
from ulmus.physics.voxels.world import SIZE

_SIGHT = 10  # columns to each side
_DEPTH = 5 * SIZE  # below which the ground is not seen
_ALMOST = 0.99999  # Evolution Gym's cosine where it has none, or one past 1


def senses(mesh: Mesh) -> int:
    return 3 + 2 * len(mesh.robot) + 2 * _SIGHT + 1


@inlined
def centre(mesh: Mesh, points: Floats, across: int, up: int) -> tuple[float, float]:
    """The mean of these two columns over the robot's points."""
    x = y = 0.0
    for point in mesh.robot:
        x, y = x + points[point, across], y + points[point, up]
    return x / len(mesh.robot), y / len(mesh.robot)


@inlined
def _orientation(mesh: Mesh, shape: Floats) -> float:
    """How far it has turned anticlockwise, from 0 to 2π: a mean over its points, by their first radius."""
    middle = centre(mesh, mesh.pose, 0, 1)
    angles = radii = turn = 0.0
    for number, point in enumerate(mesh.robot):
        x, y = shape[number], shape[len(mesh.robot) + number]
        was_x, was_y = mesh.pose[point, 0] - middle[0], mesh.pose[point, 1] - middle[1]
        radius = math.sqrt(was_x * was_x + was_y * was_y)
        cosine, product = _ALMOST, radius * math.sqrt(x * x + y * y)
        if product >= 1e-7:
            cosine = (x * was_x + y * was_y) / product
            turn += (x * was_y - y * was_x) / product
        angles += radius * math.acos(cosine if abs(cosine) <= 1 else math.copysign(_ALMOST, cosine))
        radii += radius
    return 2 * math.pi - angles / radii if turn > 0 else angles / radii


@inlined
def _see(heights: Floats, across: float, down: float) -> None:
    column = across / SIZE + _SIGHT + 0.5
    if down > 0 and 0 < column < len(heights) and column != int(column):
        heights[int(column)] = min(heights[int(column)], down)


@compiled
def observe(mesh: Mesh, state: State, lane: int, seen: Floats) -> None:
    count, points, ground = len(mesh.robot), state.position, mesh.ground
    x, y = centre(mesh, points, X + lane, Y + lane)
    seen[0], seen[1] = centre(mesh, state.velocity, X + lane, Y + lane)
    shape, heights = seen[3 : 3 + 2 * count], seen[3 + 2 * count :]
    for number, point in enumerate(mesh.robot):
        shape[number], shape[count + number] = points[point, X + lane] - x, points[point, Y + lane] - y
    seen[2] = _orientation(mesh, shape)
    for column in range(len(heights)):
        heights[column] = _DEPTH
    for point in mesh.loose:
        _see(heights, points[point, X + lane] - x, y - points[point, Y + lane])
    row = 0
    while row + 32 < len(ground) and ground[row + 32, 0] < x - (_SIGHT + 1) * SIZE:
        row += 32
    while row < len(ground) and ground[row, 0] < x + (_SIGHT + 1) * SIZE:
        _see(heights, ground[row, 0] - x, y - ground[row, 1])
        row += 1
