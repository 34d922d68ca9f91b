"""Which points may soon touch which voxels (Verlet's list), so that a sub-step looks at few pairs."""

from ulmus.physics.voxels.lanes import Lanes, X, Y, below, compiled, inlined, load, maximum
from ulmus.physics.voxels.mesh import POINTS, VOXELS, Mesh
from ulmus.physics.voxels.state import State
from ulmus.physics.voxels.world import SIZE

_MARGIN = 0.4 * SIZE
SLACK = _MARGIN / 2  # the list holds until some point has moved this far along an axis


@inlined
def drift(state: State, points: int, own: Lanes) -> Lanes:
    """Of each lane's `own` number of the first `points`."""
    most = own * 0.0
    for point in range(points):
        x = load(state.position, point, X) - load(state.listed, point, X)
        y = load(state.position, point, Y) - load(state.listed, point, Y)
        most = maximum(maximum(maximum(x, 0.0 - x), maximum(y, 0.0 - y)) * below(float(point), own), most)
    return most


@inlined
def _cell(coordinate: float, cells: int) -> int:
    """Whatever is off the grid, or not a number, is at its edge."""
    return int(min(coordinate / SIZE, cells - 1.0)) if coordinate > 0 else 0


@inlined
def _add_corners(mesh: Mesh, state: State, lane: int, voxel: int, other: int, count: int) -> int:
    """Those of `voxel` that are near `other`, and not its own."""
    boxes, theirs = state.boxes, mesh.corners[other]
    for corner in range(4):
        point = mesh.corners[voxel, corner]
        x, y = state.position[point, X + lane], state.position[point, Y + lane]
        gap = max(boxes[other, 0] - x, x - boxes[other, 2], boxes[other, 1] - y, y - boxes[other, 3])
        shared = (point == theirs[0]) | (point == theirs[1]) | (point == theirs[2]) | (point == theirs[3])
        slot = min(count, state.near.shape[1] - 1)
        state.near[lane, slot, 0], state.near[lane, slot, 1] = point, other
        count += mesh.owned[voxel, corner] & (gap <= _MARGIN) & ~shared
    return count


@compiled
def relist(mesh: Mesh, state: State, lane: int) -> bool:
    """Says whether the pairs fit."""
    boxes, first, (columns, rows) = state.boxes, state.first, state.first.shape
    awake = mesh.islands[state.awake[lane], VOXELS]
    for point in range(mesh.islands[state.awake[lane], POINTS]):
        for axis in (X + lane, Y + lane):
            state.listed[point, axis] = state.position[point, axis]
    reach = 1.001 * SIZE  # the largest box
    for voxel in range(awake):
        a, b, c, d = (
            mesh.corners[voxel, 0],
            mesh.corners[voxel, 1],
            mesh.corners[voxel, 2],
            mesh.corners[voxel, 3],
        )
        for side, axis in enumerate((X + lane, Y + lane)):
            along = state.position[:, axis]
            boxes[voxel, side] = min(along[a], along[b], along[c], along[d])
            boxes[voxel, side + 2] = max(along[a], along[b], along[c], along[d])
            reach = max(reach, boxes[voxel, side + 2] - boxes[voxel, side])
    count = 0
    for voxel in range(awake):  # each meets those that are in the grid, and then joins them
        left, bottom = boxes[voxel, 0] - _MARGIN, boxes[voxel, 1] - _MARGIN
        right, top = boxes[voxel, 2] + _MARGIN, boxes[voxel, 3] + _MARGIN
        for column in range(_cell(left - reach, columns), _cell(right, columns) + 1):
            for row in range(_cell(bottom - reach, rows), _cell(top, rows) + 1):
                other = first[column, row]
                while other >= 0:
                    if (
                        max(
                            boxes[other, 0] - right,
                            left - boxes[other, 2],
                            boxes[other, 1] - top,
                            bottom - boxes[other, 3],
                        )
                        <= 0
                    ):
                        count = _add_corners(mesh, state, lane, voxel, other, count)
                        count = _add_corners(mesh, state, lane, other, voxel, count)
                    other = state.following[other]
        cell = _cell(boxes[voxel, 0], columns), _cell(boxes[voxel, 1], rows)
        state.following[voxel], first[cell] = first[cell], voxel
    for voxel in range(int(awake) - 1, -1, -1):
        first[_cell(boxes[voxel, 0], columns), _cell(boxes[voxel, 1], rows)] = state.following[voxel]
    state.near_count[lane] = min(count, state.near.shape[1])
    return bool(count < state.near.shape[1])
