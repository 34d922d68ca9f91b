"""Reading worlds, robots and terrains as users have them."""

import os
from collections import Counter
from pathlib import Path

from numpy.typing import ArrayLike

from ulmus.core.errors import CandidateError, UsageError
from ulmus.domains.files import read_text
from ulmus.domains.terrains.terrain import Terrain, read_rows
from ulmus.physics.voxels.world import Body, World

Given = str | os.PathLike[str] | ArrayLike  # a file, or rows of voxel types with the top one first


def read_world(given: Given) -> World:
    if not isinstance(given, str | os.PathLike):
        return World.of(given, "The world")
    path = Path(given)
    return World.from_json(read_text(path), str(path)) if _is_json(path) else read_terrain(path).world()


def read_robot(given: Given) -> Body:
    if not isinstance(given, str | os.PathLike):
        return World.of(given, "The robot").robot()
    return World.from_json(read_text(Path(given)), str(given)).robot(str(given))


def read_terrain(path: Path) -> Terrain:
    """The design tool's file, or rows of H, S and -."""
    if _is_json(path):
        if not (world := read_world(path)).bodies:
            raise UsageError(f"{path} has no voxels.")
        return Terrain.of_world(world)
    repairs: Counter[str] = Counter()
    try:
        cells = read_rows(read_text(path), repairs)
    except CandidateError:
        raise UsageError(
            f"{path} has no terrain. Give rows of at least 8 of H, S and -, or the design tool's .json file."
        ) from None
    if repairs["symbols"] or repairs["size"]:
        problem = (
            "other symbols than H, S and -"
            if repairs["symbols"]
            else "rows that differ in length, or are too long"
        )
        raise UsageError(f"{path} has {problem}.")
    return Terrain.of(cells)


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"
