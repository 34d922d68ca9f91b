"""A terrain as the paper writes it: rows of H for hard, S for soft and - for empty, the top one first."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ulmus.core.errors import needs_extra, unparsed
from ulmus.physics.voxels.world import Voxel, World

WIDTH, HEIGHT = 100, 20
NARROWEST, WIDEST = 20, 400
START = 10  # columns of level, hard ground
HARD, SOFT, EMPTY = "H", "S", "-"

_RAISE = 5  # rows of air below, through which a robot falls
_HEADROOM = 10
_SOFT_DEPTH = 2  # each soft voxel takes the simulator's time, and deeper ones hardly move
_ROW = re.compile(r"\S{8,}")

Cells = NDArray[np.str_]  # by x, and then by y upwards


@dataclass(frozen=True)
class Terrain:
    text: str

    @classmethod
    def of(cls, cells: Cells) -> Self:
        return cls("".join("".join(row) + "\n" for row in cells.T[::-1]))

    @classmethod
    def of_world(cls, world: World) -> Self:
        """The terrain of a world, without the empty rows below it. All but soft voxels become hard."""
        types = world.grid()[::-1].T
        cells = np.where(types == Voxel.SOFT, SOFT, np.where(types, HARD, EMPTY))
        return cls.of(cells[:, types.any(axis=0).argmax() :])

    @property
    def cells(self) -> Cells:
        return np.array([list(row) for row in reversed(self.text.split())]).T

    def world(self) -> World:
        """The terrain for the simulator. Hard voxels are pinned, since rigid ones would fall."""
        types = np.select([self.cells == HARD, self.cells == SOFT], [Voxel.PINNED, Voxel.SOFT])
        return World.of(np.pad(types, ((0, 0), (_RAISE, _HEADROOM))).T[::-1])

    def measures(self) -> dict[str, float]:
        cells = self.cells
        levels = np.array([level(column) for column in cells])
        ground = levels[levels > 0]
        slopes = np.sign(np.diff(ground))
        return {
            "holes": float(np.count_nonzero(np.diff(levels == 0, prepend=False) & (levels == 0))),
            "height": float(np.ptp(ground)),
            "roughness": float(np.count_nonzero(np.diff(slopes[slopes != 0]))),  # turns between up and down
            "softness": float(np.mean(cells[levels > 0, ground - 1] == SOFT)),
        }


def level(column: Cells) -> int:
    """The top of a column's lowest run of voxels, or 0 if it is empty."""
    found = re.match(f"{EMPTY}*[^{EMPTY}]+", "".join(column))
    return found.end() if found else 0


def rows_in(text: str) -> list[str]:
    """Find the rows in a text: the words that are mostly H, S and -, and others like them."""
    words = [word.strip("\"',[]`|").upper() for word in _ROW.findall(text)]
    sure = {word for word in words if sum(map(word.count, "HS-")) >= 0.7 * len(word) >= 1}
    lengths = set(map(len, sure))
    return [word for word in words if word in sure or (len(word) in lengths and len(set(word)) <= 4)]


def read_rows(text: str, repairs: Counter[str]) -> Cells:
    """Read the rows in a text as cells. Any symbol but H and S stands for an empty cell."""
    rows = [row[:WIDEST] for row in rows_in(text)[-10 * HEIGHT :]]
    if not any(HARD in row or SOFT in row for row in rows):
        raise unparsed("it has no terrain: neither rows of H, S and -, nor stretches such as flat5")
    width = max(map(len, rows))
    repairs["size"] += sum(width - len(row) for row in rows)
    cells = Terrain("\n".join(row.ljust(width, EMPTY) for row in rows)).cells
    stray = ~np.isin(cells, (HARD, SOFT, EMPTY))
    repairs["symbols"] += int(stray.sum())
    cells[stray] = EMPTY
    return cells[:, (cells != EMPTY).any(axis=0).argmax() :]


def mended(cells: Cells, width: int, repairs: Counter[str]) -> Terrain:
    """Repair cells into a terrain of that width and the usual height, with a start and nothing loose."""
    with needs_extra("making a terrain", "simulators"):
        from scipy import ndimage

    repairs["size"] += abs(len(cells) - width) + int((cells[:, HEIGHT:] != EMPTY).any(axis=0).sum())
    cells = cells[:width, :HEIGHT]
    cells = np.pad(cells, ((0, width - len(cells)), (0, HEIGHT - cells.shape[1])), constant_values=EMPTY)
    levels = [level(column) for column in cells]
    last = max((x for x, top in enumerate(levels) if top), default=0)
    if repairs["size"]:  # what is missing at the end is level ground, and not a hole
        cells[last + 1 :, : levels[last]] = HARD
    start = next(filter(None, (*levels[START - 1 :], *reversed(levels))), 1)
    for column in cells[:START]:
        if column[start - 1] != HARD or (column[start:] != EMPTY).any():
            column[:start], column[start:] = HARD, EMPTY
            repairs["start"] += 1
    buried = (cells == SOFT) & ndimage.binary_erosion(
        cells != EMPTY, np.ones((1, _SOFT_DEPTH + 1)), origin=(0, -1)
    )
    cells[buried] = HARD
    repairs["soft"] += int(buried.sum())
    bodies, count = ndimage.label(cells != EMPTY)
    for body in set(range(1, count + 1)) - set(bodies[cells == HARD]):
        cells[tuple(np.argwhere(bodies == body)[[0, -1]].T)] = HARD
        repairs["soft"] += 2
    return Terrain.of(cells)
