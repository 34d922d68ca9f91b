"""The MAP-Elites grid (Mouret and Clune 2015): the best individual found so far in each cell."""

import bisect
from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import Any

from ulmus.core.records import Individual, Measure
from ulmus.core.seeding import digest

Niche = tuple[int, ...]

_NUDGE = 1e-6  # keeps a value that lies on a boundary from being rounded into the cell below


class GridArchive:
    """Elites by niche. Iterating gives them best first.

    `qd_score` is the sum, over the niches, of how much better than `offset` each elite is. An elite
    that is worse counts as zero, so that filling a niche never lowers the score.
    """

    def __init__(
        self, measures: Mapping[str, Measure], *, minimize: bool = False, offset: float = 0.0
    ) -> None:
        self.measures = dict(measures)
        self.minimize = minimize
        self.offset = offset
        self.qd_score = 0.0
        self.ranked: list[Individual] = []  # best first, and the older of two equals
        self._places: dict[Niche, int] = {}
        self._elites: list[Individual] = []

    @property
    def best(self) -> Individual | None:
        return self.ranked[0] if self.ranked else None

    def reaches(self, target: float) -> bool:
        return bool(self.best and self._quality(self.best) >= (-target if self.minimize else target))

    def rank(self, individual: Individual) -> int:
        """How many elites stand before it."""
        return bisect.bisect_left(self.ranked, self._order(individual), key=self._order)

    def niche(self, individual: Individual) -> Niche:
        """The individual's bin along each measure. Values past a range fall in its outermost bin."""
        return tuple(_bin(individual.measures[name], axis) for name, axis in self.measures.items())

    def add(self, individual: Individual) -> bool:
        """Keep the individual if it is valid and beats its niche's elite. Says whether it was kept."""
        if not individual.ok:
            return False
        place = self._places.setdefault(self.niche(individual), len(self._elites))
        if place == len(self._elites):
            self._elites.append(individual)
        elif self._quality(individual) > self._quality(self._elites[place]):
            self.qd_score -= self._gain(self._elites[place])
            del self.ranked[self.rank(self._elites[place])]
            self._elites[place] = individual
        else:
            return False
        self.qd_score += self._gain(individual)
        self.ranked.insert(self.rank(individual), individual)
        return True

    def sample(self, rng: Random) -> Individual:
        return rng.choice(self._elites)

    def digest(self) -> str:
        """A hash of the content: equal for two archives with the same elites in the same niches."""
        return digest(sorted((self.niche(e), e.genome, e.fitness, dict(e.measures)) for e in self._elites))

    def snapshot(self) -> Any:
        return {"elites": [elite.id for elite in self._elites], "qd_score": self.qd_score}

    def restore(self, snapshot: Any, individual: Callable[[int], Individual]) -> None:
        for id in snapshot["elites"]:
            self.add(individual(id))
        self.qd_score = snapshot["qd_score"]  # with the rounding that it had gathered

    def __len__(self) -> int:
        return len(self._elites)

    def __iter__(self) -> Iterator[Individual]:
        return iter(self.ranked)

    def _order(self, individual: Individual) -> tuple[float, int]:
        return -self._quality(individual), individual.id

    def _quality(self, individual: Individual) -> float:
        assert individual.fitness is not None
        return -individual.fitness if self.minimize else individual.fitness

    def _gain(self, individual: Individual) -> float:
        return max(0.0, self._quality(individual) - (-self.offset if self.minimize else self.offset))


def _bin(value: float, axis: Measure) -> int:
    position = axis.bins * (value - axis.low) / (axis.high - axis.low) + _NUDGE
    return int(min(max(position, 0), axis.bins - 1))
