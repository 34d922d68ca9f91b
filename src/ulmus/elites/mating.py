"""Choosing the other parents of a crossover (OpenELM section 4.2)."""

from collections.abc import Sequence
from random import Random
from typing import Literal

import numpy as np

from ulmus.archives.elites import EliteMap
from ulmus.archives.partitions import position
from ulmus.core.records import Individual

Mating = Literal["uniform", "near", "fitness"]

_POOL = 256  # of a larger map, this many are drawn to choose among, so that the cost stays flat


def pool(individuals: Sequence[Individual], rng: Random) -> list[Individual]:
    """Draw a limited number of the individuals, in random order."""
    return rng.sample(individuals, min(len(individuals), _POOL))


def mates(
    parent: Individual, among: Sequence[Individual], count: int, how: Mating, archive: EliteMap, rng: Random
) -> list[Individual]:
    """Draw `count` mates for a parent, or fewer if there are no more."""
    others = [other for other in pool(among, rng) if other.id != parent.id]
    if how == "near":
        measures = archive.partition.measures
        here = position(parent, measures)
        others.sort(key=lambda other: float(np.square(position(other, measures) - here).sum()))
    if how != "fitness":
        return others[:count]
    chosen: list[Individual] = []
    while others and len(chosen) < count:
        chosen.append(archive.proportional(others, rng))
        others = [other for other in others if other is not chosen[-1]]
    return chosen
