"""Ways to divide behaviour into niches: a grid, or the Voronoi cells of some centroids."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ulmus.core.records import Individual, Measure

Niche = tuple[int, ...]
Points = NDArray[np.floating]

_NUDGE = 1e-6  # keeps a value that lies on a boundary from being rounded into the bin below
_FAR = 1e100  # squares of coordinates have to stay finite
_TREE_REACH = 1e6  # from further away, a tree's squared distances are too coarse to compare
_ROUNDS = 12  # of k-means
_PRODUCTS = 2**21  # distances worked out at once


class Partition(Protocol):
    @property
    def measures(self) -> Mapping[str, Measure]: ...

    def niche(self, individual: Individual) -> Niche: ...


@dataclass(frozen=True)
class Grid:
    measures: Mapping[str, Measure]

    def niche(self, individual: Individual) -> Niche:
        """The individual's bin along each measure. Values past a range fall in its outermost bin."""
        return tuple(_bin(individual.measures[name], axis) for name, axis in self.measures.items())


def _bin(value: float, axis: Measure) -> int:
    position = axis.bins * (value - axis.low) / (axis.high - axis.low) + _NUDGE
    return int(min(max(position, 0), axis.bins - 1))


def past_ranges(individuals: Iterable[Individual], measures: Mapping[str, Measure]) -> dict[str, int]:
    """Count the individuals outside each measure's range. A measure with none is left out."""
    names = (
        name
        for one in individuals
        for name, axis in measures.items()
        if not axis.low <= one.measures[name] <= axis.high
    )
    return dict(Counter(names))


def position(individual: Individual, measures: Mapping[str, Measure]) -> Points:
    """An individual's coordinates: its embedding, or else its measures scaled to run from 0 to 1."""
    values = individual.embedding or [
        (individual.measures[name] - axis.low) / (axis.high - axis.low) for name, axis in measures.items()
    ]
    return np.minimum(np.maximum(np.array(values, np.float64), -_FAR), _FAR)


class Voronoi:
    """CVT-MAP-Elites (Vassiliades et al. 2017): a niche is the nearest centroid, in any dimension."""

    def __init__(self, centroids: Points, measures: Mapping[str, Measure]) -> None:
        self.centroids, self.measures, self._tree = centroids, measures, None
        count, dimensions = centroids.shape
        self._origin = np.zeros(dimensions, centroids.dtype)
        if count >= 4 * 2**dimensions:  # with fewer, a tree visits most of them, and one product is faster
            # In double precision and from their middle, a product finds the same centroid as the tree.
            self._origin = centroids.mean(axis=0, dtype=np.float64)
            with contextlib.suppress(ModuleNotFoundError):  # SciPy only makes it faster
                from scipy.spatial import KDTree

                # On a line, points can lie exactly between two centroids, and a tree may take the other.
                self._tree = KDTree(centroids) if dimensions > 1 else None
        self._offsets = centroids - self._origin
        self._half_squares = np.square(self._offsets).sum(axis=1) / 2

    def niche(self, individual: Individual) -> Niche:
        return (int(self.cells(position(individual, self.measures))),)

    def cells(self, points: Points) -> NDArray[np.int64]:
        """Find the nearest centroid to each point. The last axis holds a point's coordinates."""
        if self._tree:
            distance, nearest = self._tree.query(points)
            if points.ndim > 1 or distance < _TREE_REACH:
                return np.asarray(nearest)
        if points.ndim == 1:
            return self._by_product(points)
        rows = points.reshape(-1, points.shape[-1])
        parts = np.array_split(rows, 1 + len(rows) * len(self.centroids) // _PRODUCTS)
        return np.concatenate(list(map(self._by_product, parts))).reshape(points.shape[:-1])

    def _by_product(self, points: Points) -> NDArray[np.int64]:
        return np.asarray(((points - self._origin) @ self._offsets.T - self._half_squares).argmax(axis=-1))


def centroids_in_cube(cells: int, dimensions: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Spread centroids evenly over measures, whose ranges are known."""
    return _k_means(rng.random((_samples(cells), dimensions), np.float32), cells)


def centroids_around(centre: Points, cells: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Spread centroids over an embedding of unknown scale. Each niche is a cone away from the centre."""
    samples = rng.standard_normal((_samples(cells), len(centre)), np.float32)
    directions = _k_means(samples / np.linalg.norm(samples, axis=1, keepdims=True), cells)
    return np.asarray(centre + directions / np.linalg.norm(directions, axis=1, keepdims=True))


def _samples(cells: int) -> int:
    """How many points k-means gets: 20 for each centroid, and down to 4 where there are many."""
    return cells * min(20, max(4, 200_000_000 // cells**2))


def _k_means(samples: NDArray[np.float32], cells: int) -> NDArray[np.float64]:
    """Lloyd's method. SciPy's own holds every distance at once, which for thousands of cells is gigabytes."""
    centroids, columns = samples[:cells].copy(), samples.T.copy()
    for _ in range(_ROUNDS):
        nearest, sums = Voronoi(centroids, {}).cells(samples), np.zeros((len(columns), cells), np.float32)
        for total, column in zip(sums, columns, strict=True):
            np.add.at(total, nearest, column)
        sizes = np.bincount(nearest, minlength=cells)[:, None]
        np.divide(sums.T, sizes, out=centroids, where=sizes > 0, casting="same_kind")
    return centroids.astype(np.float64)
