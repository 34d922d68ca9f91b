"""Reading worlds, robots and terrains as users have them."""

import os
from collections import Counter
from pathlib import Path

from numpy.typing import ArrayLike

from ulmus.core.errors import CandidateError, UsageError
from ulmus.core.files import read_text
from ulmus.llm_poet.terrains.terrain import WIDEST, Terrain, read_rows, rows_in
from ulmus.physics.voxels.world import Body, World

Given = str | os.PathLike[str] | ArrayLike  # a file, or rows of voxel types with the top one first


def read_world(given: Given) -> World:
    if not isinstance(given, str | os.PathLike):
        return World.of(given, "The world")
    if isinstance(given, str) and "\n" in given:
        return _strictly(given, "the world").world()
    path = Path(given)
    return World.from_json(read_text(path), str(path)) if _is_json(path) else read_terrain(path).world()


def read_robot(given: Given) -> Body:
    if not isinstance(given, str | os.PathLike):
        return World.of(given, "The robot").robot()
    return World.from_json(read_text(Path(given)), str(given)).robot(str(given))


def read_terrain(path: Path) -> Terrain:
    """Read a terrain from the design tool's file, or from rows of H, S and -."""
    if _is_json(path):
        if not (world := read_world(path)).bodies:
            raise UsageError(f"{path} has no voxels.")
        return Terrain.of_world(world)
    return _strictly(read_text(path), str(path))


def _strictly(text: str, what: str) -> Terrain:
    rows = rows_in(text)
    for number, row in enumerate(rows, 1):
        if stray := row.strip("HS-")[:1]:
            raise UsageError(f"Row {number} of {what} has {stray!r}. The symbols are H, S and -.")
        if len(row) > WIDEST:
            raise UsageError(f"Row {number} of {what} has {len(row):,} cells, and the limit is {WIDEST}.")
        if len(row) != len(rows[0]):
            raise UsageError(
                f"Row {number} of {what} has {len(row)} cells, and the first has {len(rows[0])}. "
                "Make them equal, with - for each empty cell and no spaces."
            )
    try:
        return Terrain.of(read_rows(text, Counter()))
    except CandidateError:
        raise UsageError(
            f"There is no terrain in {what}. Give rows of at least 8 of H, S and -, or a .json file of the "
            "design tool."
        ) from None


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"
