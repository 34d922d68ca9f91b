"""Finding an individual's CVT cell, beside pyribs with the same centroids and its fastest way to search them.

python -m benchmarks.cvt
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ribs.archives import CVTArchive

from ulmus.archives.partitions import Voronoi, centroids_in_cube
from ulmus.core.records import Individual, Status

SIZES = (
    (1000, 2),
    (10_000, 2),
    (5000, 6),
    (20_000, 7),
    (5000, 16),
    (1000, 100),
    (5000, 384),
)  # cells, dimensions


def timed(find: Callable[[Any], Any], things: Sequence[Any]) -> tuple[float, list[Any]]:
    """Microseconds for each, in the best of three rounds."""
    rounds = []
    for _ in range(3):
        start = time.perf_counter()
        found = [find(thing) for thing in things]
        rounds.append((time.perf_counter() - start) / len(things) * 1e6)
    return min(rounds), found


def main() -> None:
    rng = np.random.default_rng(0)
    for cells, dimensions in SIZES:
        start = time.perf_counter()
        centroids = centroids_in_cube(cells, dimensions, rng)
        fitting = time.perf_counter() - start
        points = rng.random((200, dimensions))
        individuals = [
            Individual(id=0, genome="", status=Status.OK, embedding=tuple(p.tolist())) for p in points
        ]
        ours, niches = timed(Voronoi(centroids, {}).niche, individuals)
        theirs = {}
        for method in ("scipy_kd_tree", "brute_force", "sklearn_nn"):
            reference = CVTArchive(
                solution_dim=1, centroids=centroids, ranges=[(0, 1)] * dimensions, nearest_neighbors=method
            )
            theirs[method], indices = timed(reference.index_of_single, points)
            assert [niche for (niche,) in niches] == indices
        best = min(theirs, key=theirs.__getitem__)
        print(
            f"{cells:,} cells in {dimensions} dimensions: {ours:.0f} us against {theirs[best]:.0f} us "
            f"({best}), {theirs[best] / ours:.1f}x; k-means took {fitting:.1f} s"
        )


if __name__ == "__main__":
    main()
