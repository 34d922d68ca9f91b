"""The four archives on a known function, with more and less noise. No model is needed.

A genome is six numbers from 0 to 1, which all move by 0.04 at a step. The first two are the measures, in
3 by 3 niches, and the true fitness is 1 minus the sum of the others.
"""

import argparse
from random import Random
from statistics import fmean

import numpy as np
from study import interval, table

from ulmus.archives.deep_grid import DeepGrid
from ulmus.archives.elites import EliteMap
from ulmus.archives.genetic import Genetic
from ulmus.archives.partitions import Grid, Voronoi, centroids_in_cube
from ulmus.core.records import Individual, Measure, Status

AXES = {"a": Measure(0, 1, 3), "b": Measure(0, 1, 3)}
KINDS = {
    "grid": lambda seed: EliteMap(Grid(AXES)),
    "deep-grid": lambda seed: DeepGrid(Grid(AXES), depth=10, seed=seed),
    "cvt": lambda seed: EliteMap(Voronoi(centroids_in_cube(9, 2, np.random.default_rng(seed)), AXES)),
    "population": lambda seed: Genetic(Grid(AXES), size=50, tournament=3),
}


def search(kind: str, noise: float, seed: int, budget: int) -> tuple[float, int]:
    """The mean true fitness of the niches' best, and the number of niches."""
    archive, rng, genome = KINDS[kind](seed), Random(seed), [0.5] * 6
    for id in range(budget):
        fitness, measures = 1 - sum(genome[2:]) + rng.gauss(0, noise), dict(zip(AXES, genome, strict=False))
        archive.add(
            Individual(id=id, genome="", status=Status.OK, fitness=fitness, measures=measures, data=genome)
        )
        genome = [min(1, max(0, x + rng.gauss(0, 0.04))) for x in archive.sample(rng).data]
    return fmean(1 - sum(elite.data[2:]) for elite in archive.leaders.values()), len(archive)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=4000)
    parser.add_argument("--seeds", type=int, default=10)
    arguments, rows = parser.parse_args(), []
    for kind in KINDS:
        runs = [
            [search(kind, noise, seed, arguments.budget) for seed in range(arguments.seeds)]
            for noise in (0, 0.1, 0.5)
        ]
        truths = (interval([truth for truth, _ in some]) for some in runs)
        rows.append([f"`{kind}`", *truths, interval([niches for _, niches in runs[0]])])
    table(["", "No noise", "Noise of 0.1", "Noise of 0.5", "Niches, with no noise"], rows)
