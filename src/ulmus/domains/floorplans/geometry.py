"""Whether rooms make a building, how compact it is, and moving a room so that they do."""

import itertools
from collections.abc import Sequence

import numpy as np

from ulmus.core.errors import CandidateError, needs_extra
from ulmus.domains.floorplans.plan import Plan, Room

with needs_extra("a run of floor plans", "floorplans"):
    import shapely
    from shapely import Polygon

HEIGHT = 2.0  # metres, of every room
_SLACK = 1e-6  # of an overlap, as a share of the smaller room
_SHARE_A_WALL = "F***1****"  # DE-9IM: no common interior, and boundaries that meet along a line
_NARROWEST, _WIDEST = 1.8, 6.0  # metres, of a repaired room


def building(plan: Plan, metre: float, site: float) -> Polygon:
    """The union of the rooms. `metre` is in the plan's units, and `site` in metres."""
    rooms = dict(zip(plan.names(), (Polygon(room.corners) for room in plan.rooms), strict=True))
    for name, room in rooms.items():
        if not room.is_valid:
            raise CandidateError(f"the walls of the {name} cross, or enclose nothing")
        if room.area < metre**2:
            raise CandidateError(f"the {name} is smaller than a square metre ({metre**2:.4g} square units)")
    for (name, room), (other_name, other) in itertools.combinations(rooms.items(), 2):
        if room.intersection(other).area > _SLACK * min(room.area, other.area):
            raise CandidateError(f"the {name} overlaps the {other_name}")
    union = shapely.union_all(list(rooms.values()))
    if not isinstance(union, Polygon):
        raise CandidateError("the rooms are not one building: some share no wall with the rest")
    left, bottom, right, top = union.bounds
    if max(right - left, top - bottom) > site * metre:
        raise CandidateError(
            f"the building is more than {site:g} m across (`site`), at {metre:g} units a metre"
        )
    return union


def form_factor(outline: Polygon, metre: float) -> float:
    """The heat loss form factor: floor, roof and walls over the floor."""
    return 2 + HEIGHT * metre * outline.length / outline.area


def entropy(plan: Plan) -> float:
    """Of the rooms' shares of the area, in nats."""
    areas = np.array([Polygon(room.corners).area for room in plan.rooms])
    shares = areas / areas.sum()
    return float((shares * np.log(1 / shares)).sum())


def repaired(kept: Sequence[Room], new: Sequence[Room], metre: float) -> tuple[Room, ...]:
    """Each new room becomes a box if it is unsound, and slides to the nearest place where it fits."""
    rooms = list(kept)
    for room in new:
        corners = _sound(np.array(room.corners, float), metre)
        corners += _shift(corners, rooms) if rooms else 0
        rooms.append(Room(room.kind, tuple((x, y) for x, y in corners.tolist())))
    return tuple(rooms)


def joined(rooms: Sequence[Room], metre: float) -> tuple[Room, ...]:
    """As they are if they make one building, and otherwise slid together."""
    is_whole = isinstance(shapely.union_all([Polygon(room.corners) for room in rooms]), Polygon)
    return tuple(rooms) if is_whole else repaired((), rooms, metre)


def _sound(corners: np.ndarray, metre: float) -> np.ndarray:
    low, extent = corners.min(axis=0), np.ptp(corners, axis=0)
    width, height = sides = np.clip(extent, round(_NARROWEST * metre), round(_WIDEST * metre))
    square = (corners == np.roll(corners, 1, axis=0)).any(axis=1).all()
    if square and (sides == extent).all() and (room := Polygon(corners)).is_valid and room.area >= metre**2:
        return corners
    return np.asarray(low + np.array([(0, 0), (width, 0), (width, height), (0, height)]))


def _shift(corners: np.ndarray, rooms: Sequence[Room]) -> np.ndarray:
    """The shortest that fits, among those that line one of its sides up with a wall."""
    built = shapely.union_all([Polygon(room.corners) for room in rooms])
    walls = shapely.get_coordinates(built)
    steps = (
        np.unique([0, *np.subtract.outer(walls[:, axis], (side.min(), side.max())).flat])
        for axis, side in enumerate(corners.T)
    )
    shifts = np.array(list(itertools.product(*steps)))
    for shift in shifts[np.argsort(np.square(shifts).sum(axis=1), kind="stable")]:
        if Polygon(corners + shift).relate_pattern(built, _SHARE_A_WALL):
            return np.asarray(shift)
    return np.zeros(2)
