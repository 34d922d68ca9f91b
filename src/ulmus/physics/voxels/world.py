"""Bodies of voxels on a grid, and the JSON that Evolution Gym's design tool saves them as."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, Field, ValidationError

from ulmus.core.errors import UsageError, printable

SIZE = 0.1  # of a voxel, in the simulator's units
MAX_WIDTH, MAX_HEIGHT = 2000, 500
MAX_VOXELS, MAX_ROBOT = 50_000, 1024

Cell = tuple[int, int]  # x and y, with y up


class Voxel(IntEnum):
    EMPTY = 0
    RIGID = 1
    SOFT = 2
    HORIZONTAL = 3  # these two are actuators
    VERTICAL = 4
    PINNED = 5


def _sides(cell: Cell) -> tuple[Cell, ...]:
    x, y = cell
    return (x, y + 1), (x - 1, y), (x + 1, y), (x, y - 1)


@dataclass(frozen=True)
class Body:
    """Voxels that touch are joined only if they are linked."""

    name: str
    voxels: Mapping[Cell, Voxel]
    links: frozenset[frozenset[Cell]]

    @classmethod
    def solid(cls, name: str, voxels: Mapping[Cell, Voxel]) -> Self:
        links = (frozenset((cell, other)) for cell in voxels for other in _sides(cell) if other in voxels)
        return cls(name, voxels, frozenset(links))

    def neighbours(self, cell: Cell) -> list[Cell]:
        return [other for other in _sides(cell) if frozenset((cell, other)) in self.links]

    def pieces(self) -> Iterator[dict[Cell, Voxel]]:
        left = dict(self.voxels)
        while left:
            piece, border = {}, [next(iter(left))]
            while border:
                if (cell := border.pop()) in left:
                    piece[cell] = left.pop(cell)
                    border += self.neighbours(cell)
            yield piece

    def bounds(self) -> tuple[int, int, int, int]:
        """Left, bottom, width and height."""
        xs, ys = zip(*self.voxels, strict=True)
        return min(xs), min(ys), max(xs) - min(xs) + 1, max(ys) - min(ys) + 1

    def at(self, corner: Cell) -> "Body":
        """With its lower left corner there."""
        left, bottom, *_ = self.bounds()
        moved = {(x, y): (x - left + corner[0], y - bottom + corner[1]) for x, y in self.voxels}
        links = frozenset(frozenset(map(moved.__getitem__, link)) for link in self.links)
        return Body(self.name, {moved[cell]: voxel for cell, voxel in self.voxels.items()}, links)


@dataclass(frozen=True)
class World:
    width: int
    height: int
    bodies: tuple[Body, ...]

    @classmethod
    def of(cls, grid: ArrayLike, what: str = "The grid") -> Self:
        """From rows of types, the top one first. Voxels that touch make one body."""
        try:
            rows = np.array(grid, float)
        except (TypeError, ValueError):
            rows = np.array(())
        if rows.ndim != 2 or not np.isin(rows, list(Voxel)).all():
            raise UsageError(f"{what} should be rows of equal length, of voxel types from 0 to 5.")
        height, width = rows.shape
        if width > MAX_WIDTH or height > MAX_HEIGHT or np.count_nonzero(rows) > MAX_VOXELS:
            raise _too_large(what)
        voxels = {(x, height - 1 - row): Voxel(int(rows[row, x])) for row, x in np.argwhere(rows).tolist()}
        pieces = Body.solid("", voxels).pieces()
        return cls(width, height, tuple(Body.solid(f"body_{n}", one) for n, one in enumerate(pieces, 1)))

    def grid(self) -> NDArray[np.int8]:
        rows = np.zeros((self.height, self.width), np.int8)
        for body in self.bodies:
            for (x, y), voxel in body.voxels.items():
                rows[self.height - 1 - y, x] = voxel
        return rows

    def robot(self, what: str = "The robot") -> Body:
        """The one body, if it can be a robot."""
        if len(self.bodies) != 1:
            raise UsageError(f"{what} has {len(self.bodies)} separate bodies. A robot is one connected body.")
        voxels = self.bodies[0].voxels
        if not {Voxel.HORIZONTAL, Voxel.VERTICAL} & set(voxels.values()):
            raise UsageError(f"{what} has no actuators, so it cannot move. Add voxels of type 3 or 4.")
        if len(voxels) > MAX_ROBOT:
            raise UsageError(f"{what} has {len(voxels):,} voxels. A robot has at most {MAX_ROBOT:,}.")
        return self.bodies[0]

    def to_json(self) -> str:
        def index(cell: Cell) -> int:
            return cell[1] * self.width + cell[0]

        # Evolution Gym refuses a body whose bounding box covers a body that came before.
        bodies = sorted(self.bodies, key=lambda body: -body.bounds()[2] * body.bounds()[3])
        objects = {
            body.name: {
                "indices": list(map(index, body.voxels)),
                "types": list(body.voxels.values()),
                "neighbors": {index(cell): list(map(index, body.neighbours(cell))) for cell in body.voxels},
            }
            for body in bodies
        }
        return json.dumps({"grid_width": self.width, "grid_height": self.height, "objects": objects})

    @classmethod
    def from_json(cls, text: str, what: str) -> Self:
        try:
            file = _File.model_validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]
            place = printable(".".join(map(str, problem["loc"]))[:100])
            raise UsageError(
                f"{what} is not a file of Evolution Gym's design tool. {place}{': ' * bool(place)}"
                f"{problem['msg']}."
            ) from None
        if sum(len(one.indices) for one in file.objects.values()) > MAX_VOXELS:
            raise _too_large(what)
        bodies = [_body(name, file, what) for name in file.objects]
        owners: dict[Cell, str] = {}
        for body in bodies:
            for cell in body.voxels:
                if (other := owners.setdefault(cell, body.name)) != body.name:
                    raise UsageError(
                        f"{what}: the objects {other!r:.50} and {body.name!r:.50} overlap at {cell}."
                    )
        return cls(file.grid_width, file.grid_height, tuple(bodies))


class _Object(BaseModel):
    indices: Annotated[list[int], Field(min_length=1)]
    types: list[Annotated[int, Field(ge=1, le=5)]]
    neighbors: dict[int, list[int]]


class _File(BaseModel):
    grid_width: int = Field(ge=1, le=MAX_WIDTH)
    grid_height: int = Field(ge=1, le=MAX_HEIGHT)
    objects: dict[str, _Object]


def _body(name: str, file: _File, what: str) -> Body:
    def refusal(problem: str) -> UsageError:
        return UsageError(f"{what}: the object {name!r:.50} {problem}")

    saved = file.objects[name]
    cells: dict[Any, Cell] = {index: divmod(index, file.grid_width)[::-1] for index in saved.indices}
    if len(saved.types) != len(saved.indices):
        raise refusal(f"has {len(saved.indices)} indices and {len(saved.types)} types. Give a type for each.")
    if len(cells) != len(saved.indices):
        raise refusal("has an index twice, so it overlaps itself.")
    if outside := [index for index, (_, y) in cells.items() if not 0 <= y < file.grid_height]:
        raise refusal(f"has the index {outside[0]}, which is outside the grid.")
    links = set()
    for index, others in saved.neighbors.items():
        for other in others:
            if index not in cells or cells.get(other) not in _sides(cells[index]):
                raise refusal(
                    f"has {index} and {other} as neighbors, but they are not two of its voxels that touch."
                )
            links.add(frozenset((cells[index], cells[other])))
    body = Body(name, dict(zip(cells.values(), map(Voxel, saved.types), strict=True)), frozenset(links))
    if len(pieces := list(body.pieces())) > 1:
        first, second = (min(piece) for piece in pieces[:2])
        raise refusal(f"is not connected: no links lead from {first} to {second}. Join or split it.")
    return body


def _too_large(what: str) -> UsageError:
    return UsageError(
        f"{what} is too large. The limits are {MAX_WIDTH:,} by {MAX_HEIGHT} cells, and {MAX_VOXELS:,} voxels."
    )
