"""Sodarace courses, in world units (the square seed is about 70 across).

A walker may go either way, so a course is the same on both sides of the flat start.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Profile = tuple[tuple[float, float], ...]  # corners, as (distance beyond the start, height)

_END = 6000.0  # beyond anything a trial can reach at the simulator's top speed
_MARGIN = 10.0  # flat ground on each side of the first pose


@dataclass(frozen=True)
class Terrain:
    floor: Profile
    ceiling: Profile = ()

    def around(self, left: float, right: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Corners of the floor and of the ceiling, left to right, for a walker that spans this range."""

        def mirrored(side: NDArray[np.float64]) -> NDArray[np.float64]:
            before = side[::-1] * (-1.0, 1.0) + (left - _MARGIN, 0.0)
            return np.concatenate([before, np.add(side, (right + _MARGIN, 0.0))])

        return mirrored(self._sides[0]), mirrored(self._sides[1])

    @cached_property
    def _sides(self) -> list[NDArray[np.float64]]:
        return [np.array(profile, np.float64).reshape(-1, 2) for profile in (self.floor, self.ceiling)]


TERRAINS = {
    "flat": Terrain(floor=((_END, 0.0),)),
    "slope": Terrain(floor=((0.0, 0.0), (_END, _END * math.tan(math.radians(8))))),
    "bumps": Terrain(floor=tuple((20.0 * k, 5.0 * (k % 2)) for k in range(int(_END / 20)))),
    # A wall, then a funnel down to a passage that is lower than the square.
    "tunnel": Terrain(
        floor=((_END, 0.0),), ceiling=((0.0, 20_000.0), (5.0, 110.0), (80.0, 55.0), (_END, 55.0))
    ),
}
