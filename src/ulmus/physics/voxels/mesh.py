"""A world with its robot as tables of points, springs and surface voxels, in the simulator's units."""

import math
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ulmus.core.errors import needs_extra
from ulmus.physics.voxels.lanes import Floats, Indices
from ulmus.physics.voxels.world import SIZE, Body, Cell, Voxel

with needs_extra("the simulator of soft robots", "simulators"):
    from scipy.cluster.hierarchy import DisjointSet

POINTS, SPRINGS, VOXELS, RIGID = range(4)  # the columns of `Mesh.islands`

# Of sides and of diagonals.
_FIRM, _ACTIVE = (3e8 / 3.5, 3e8 / 3.5 / 2), (3e8 / 5, 3e8 / 5 / 2)
_STIFFNESS = {
    Voxel.RIGID: _FIRM,
    Voxel.PINNED: _FIRM,
    Voxel.HORIZONTAL: _ACTIVE,
    Voxel.VERTICAL: _ACTIVE,
    Voxel.SOFT: (3e8 / 6, 3e8 / 6 / 4),
}
# Clockwise from the top left. Side k runs from corner k to the next, and faces the cell at _BEYOND[k].
_CORNERS = ((0, 1), (1, 1), (1, 0), (0, 0))
_BEYOND = ((0, 1), (1, 0), (0, -1), (-1, 0))
_DRIVEN = {Voxel.HORIZONTAL: (0, 2), Voxel.VERTICAL: (1, 3)}


class Mesh(NamedTuple):
    """An island is what springs join. The robot is the first, and the others follow from left to right.

    Points, springs, surface voxels and rigid sides are each in that order, and what never moves comes last.
    """

    pose: Floats
    body: Indices
    free: NDArray[np.bool_]  # for each point, whether it is not pinned
    sprung: int  # the points of all islands
    islands: Indices  # for each, how many of those four it and the earlier ones have
    # The springs that have a free end.
    ends: Indices
    stiffness: Floats
    length: Floats
    driven: Indices  # for each actuator, its two sides; one that cannot move is the row past the last spring
    rigid: Indices  # the ends of each side of each rigid voxel
    # The surface voxels.
    corners: Indices
    exposed: NDArray[np.bool_]  # for each side
    owned: NDArray[np.bool_]  # for each corner, whether no earlier voxel has it
    skin: int  # those of the robot
    movable: int  # and of all islands
    strangers: Indices  # pairs of the robot's that do not lie next to each other
    # For each point and each surface voxel that has it, the corners before and after it.
    arms: Indices
    arm_count: Indices
    # For the senses.
    robot: Indices  # in Evolution Gym's order
    ground: Floats  # the terrain's pinned points, from left to right
    loose: Indices  # and its others
    # For pictures: the corners and the type of every voxel.
    quads: Indices
    kinds: Indices


class _Tile(NamedTuple):
    body: int
    cell: Cell
    voxel: Voxel
    corners: tuple[int, ...]
    exposed: tuple[bool, ...]


def weave(robot: Body, terrain: Sequence[Body]) -> Mesh:
    places: list[tuple[float, float]] = []
    tiles = [tile for number, body in enumerate((robot, *terrain)) for tile in _tiles(number, body, places)]
    pinned = {point for tile in tiles if tile.voxel == Voxel.PINNED for point in tile.corners}
    ends, stiffness, length, sides = _springs(tiles, pinned)
    own = [tile for tile in tiles if tile.body == 0]
    robot_points = 1 + max(max(tile.corners) for tile in own)
    island, count = _islands(places, robot_points, ends)
    order = np.argsort(island, kind="stable")
    renumbered, pose = np.argsort(order).astype(np.uint32), np.array(places)[order]
    free, others = ~np.isin(order, list(pinned)), renumbered[robot_points:]
    springs = sorted(range(len(ends)), key=lambda spring: island[ends[spring][0]])  # the robot's stay put

    def island_of(tile: _Tile) -> int:
        loose = (island[point] for point in tile.corners if tile.body == 0 or point not in pinned)
        return next(loose, count)

    tiles.sort(key=island_of)
    surface = [tile for tile in tiles if any(tile.exposed)]
    corners = renumbered[[tile.corners for tile in surface]]
    arms, arm_count, owned = _arms(corners, len(places))
    skin = [tile.cell for tile in surface if tile.body == 0]
    apart = [pair for pair in combinations(range(len(skin)), 2) if math.dist(*(skin[n] for n in pair)) >= 2]
    driven = [sides.get((tile, k), len(ends)) for tile in own for k in _DRIVEN.get(tile.voxel, ())]
    rigid = [_side(tile, k) for tile in tiles if tile.voxel == Voxel.RIGID for k in range(4)]
    ground = pose[others[~free[others]]]
    members = (
        island,
        [island[a] for a, _ in ends],
        list(map(island_of, surface)),
        [island_of(tile) for tile in tiles if tile.voxel == Voxel.RIGID] * 4,
    )
    islands = np.array(
        [np.searchsorted(sorted(some), range(count), "right") for some in members], np.uint32
    ).T
    body = np.zeros(len(places), np.uint32)
    body[corners] = [[tile.body] for tile in surface]
    return Mesh(
        pose=pose,
        body=body,
        free=free,
        sprung=int(islands[-1, POINTS]),
        islands=islands.copy(),
        ends=renumbered[_pairs(ends)[springs]],
        stiffness=np.array(stiffness, float)[springs],
        length=np.array(length, float)[springs],
        driven=_pairs(driven),
        rigid=renumbered[_pairs(rigid)],
        corners=corners,
        exposed=np.array([tile.exposed for tile in surface]),
        owned=owned,
        skin=len(skin),
        movable=int(islands[-1, VOXELS]),
        strangers=_pairs(apart),
        arms=arms,
        arm_count=arm_count,
        robot=renumbered[:robot_points],
        ground=ground[np.argsort(ground[:, 0], kind="stable")],
        loose=others[free[others]],
        quads=renumbered[[tile.corners for tile in tiles]],
        kinds=np.array([tile.voxel for tile in tiles], np.uint32),
    )


def _islands(
    places: Sequence[tuple[float, float]], robot_points: int, ends: Sequence[tuple[int, int]]
) -> tuple[list[int], int]:
    """That of each point, and their number, which stands for none."""
    joined = DisjointSet([*range(robot_points), *(point for pair in ends for point in pair)])
    for pair in (*ends, *pairwise(range(robot_points))):
        joined.merge(*pair)
    groups = sorted(joined.subsets(), key=lambda group: (0 not in group, min((places[n], n) for n in group)))
    numbers = {point: number for number, group in enumerate(groups) for point in group}
    return [numbers.get(point, len(groups)) for point in range(len(places))], len(groups)


def _tiles(number: int, body: Body, places: list[tuple[float, float]]) -> list[_Tile]:
    """Its voxels as one reads them, from the top left. Their points are added to `places`."""
    cells = sorted(body.voxels, key=lambda cell: (-cell[1], cell[0]))
    spots = {cell: [(cell, cell[0] + dx, cell[1] + dy) for dx, dy in _CORNERS] for cell in cells}
    shared = DisjointSet(spot for four in spots.values() for spot in four)
    for one, other in body.links:
        for spot in spots[one]:
            if (twin := (other, *spot[1:])) in shared:
                shared.merge(spot, twin)
    left, bottom, _, height = body.bounds()
    points: dict[Any, int] = {}
    tiles = []
    for cell in cells:
        for spot in (spots[cell][k] for k in (0, 1, 3, 2)):
            if points.setdefault(shared[spot], len(places)) == len(places):
                # Rounded as in Evolution Gym, where that decides whether bodies touch at the start.
                x, down = spot[1] - left, bottom + height - spot[2]
                places.append((left * SIZE + x * SIZE, bottom * SIZE + height * SIZE - down * SIZE))
        linked = body.neighbours(cell)
        exposed = tuple((cell[0] + dx, cell[1] + dy) not in linked for dx, dy in _BEYOND)
        corners = tuple(points[shared[spot]] for spot in spots[cell])
        tiles.append(_Tile(number, cell, body.voxels[cell], corners, exposed))
    return tiles


def _side(tile: _Tile, k: int) -> tuple[int, int]:
    return tile.corners[k], tile.corners[(k + 1) % 4]


def _springs(
    tiles: Sequence[_Tile], pinned: set[int]
) -> tuple[list[tuple[int, int]], list[float], list[float], dict[tuple[_Tile, int], int]]:
    """Ends, stiffness and length; and the spring on each side of each voxel."""
    ends: list[tuple[int, int]] = []
    stiffness, length, sides = [], [], {}
    joints: dict[frozenset[int], int] = {}

    def spring(pair: tuple[int, int], constant: float, rest: float) -> int:
        ends.append(pair)
        stiffness.append(constant)
        length.append(rest)
        return len(ends) - 1

    for tile in tiles:
        of_sides, of_diagonals = _STIFFNESS[tile.voxel]
        for k in range(4):
            if pinned.issuperset(pair := _side(tile, k)):
                continue
            if tile.exposed[k] or frozenset(pair) not in joints:
                joints[frozenset(pair)] = spring(pair, _FIRM[0], SIZE)
            sides[tile, k] = joints[frozenset(pair)]
            if of_sides != _FIRM[0]:  # a shared side is as stiff as the last such voxel
                stiffness[sides[tile, k]] = of_sides
        for k in range(2):
            if not pinned.issuperset(pair := (tile.corners[k], tile.corners[k + 2])):
                spring(pair, of_diagonals, math.sqrt(2 * SIZE * SIZE))
    return ends, stiffness, length, sides


def _arms(corners: Indices, points: int) -> tuple[Indices, Indices, NDArray[np.bool_]]:
    arms, count = np.zeros((points, 4, 2), np.uint32), np.zeros(points, np.uint32)
    owned = np.zeros(corners.shape, bool)
    for voxel, four in enumerate(corners.tolist()):
        for k, point in enumerate(four):
            arms[point, count[point]] = four[k - 1], four[(k + 1) % 4]
            owned[voxel, k] = count[point] == 0
            count[point] += 1
    return arms, count, owned


def _pairs(numbers: Sequence[Any]) -> Indices:
    return np.array(numbers, np.uint32).reshape(-1, 2)
