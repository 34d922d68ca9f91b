"""The terrains of the test: a fixed set that each generator has made a part of, and the user's worlds."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from ulmus.core.errors import UsageError, Warn
from ulmus.llm_poet.terrains.files import read_world
from ulmus.llm_poet.terrains.stretches import Stretch, describe, read
from ulmus.llm_poet.terrains.terrain import WIDTH, Terrain
from ulmus.physics.voxels.world import Voxel

WORLDS = "worlds"  # the source of those that the user gives
MAX_WORLDS = 200


@dataclass(frozen=True)
class Unseen:
    source: str
    name: str
    environment: str  # rows, or a world's JSON
    shape: tuple[Stretch, ...]


def fixed() -> list[Unseen]:
    """The set that experiments/unseen_terrains.py has drawn."""
    found = []
    for line in resources.files(__package__).joinpath("terrains.txt").read_text().splitlines():
        name, _, stretches = line.partition(":")
        terrain, _ = read(stretches, WIDTH)
        found.append(Unseen(name.split()[0], name, terrain.text, _shape(terrain)))
    return found


def worlds(paths: Sequence[Path], warn: Warn) -> Iterator[Unseen]:
    """Read files of Evolution Gym's design tool, or texts of rows. A folder stands for its JSON files."""
    files = []
    for path in paths:
        inside = (
            sorted(one for one in path.iterdir() if one.suffix.lower() == ".json")
            if path.is_dir()
            else [path]
        )
        if not inside:
            raise UsageError(f"{path} has no .json file of Evolution Gym's design tool.")
        files += inside
    if len(files := list({file.resolve(): file for file in files}.values())) > MAX_WORLDS:
        raise UsageError(f"There are {len(files):,} worlds, and the limit is {MAX_WORLDS}.")
    for file in files:
        world = read_world(file)
        if not any(Voxel.PINNED in body.voxels.values() for body in world.bodies):
            warn(f"{file} is left out. It has no pinned voxel, so it is no terrain.")
        else:
            yield Unseen(WORLDS, file.stem, world.to_json(), _shape(Terrain.of_world(world)))


def not_among(terrains: Iterable[Unseen], seen: Iterable[str], warn: Warn) -> Iterator[Unseen]:
    """The terrains whose surface is not that of one which the run made."""
    shapes = {_shape(Terrain(rows)) for rows in set(seen)}
    for one in terrains:
        if one.shape in shapes:
            warn(f"{one.name} is left out, since the run has that terrain itself.")
        else:
            yield one


def _shape(terrain: Terrain) -> tuple[Stretch, ...]:
    """Its stretches without the level ground at the end, so that its width and its depth do not matter."""
    stretches = describe(terrain)
    while stretches and stretches[-1][0] == "flat":
        stretches.pop()
    return tuple(stretches)
