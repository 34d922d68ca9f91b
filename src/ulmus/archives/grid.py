"""The MAP-Elites grid (Mouret and Clune 2015): the best individual found so far in each cell."""

from collections.abc import Iterator, Mapping
from random import Random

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
        self.best: Individual | None = None
        self._places: dict[Niche, int] = {}
        self._elites: list[Individual] = []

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
            self._elites[place] = individual
        else:
            return False
        self.qd_score += self._gain(individual)
        if self.best is None or self._quality(individual) > self._quality(self.best):
            self.best = individual
        return True

    def sample(self, rng: Random) -> Individual:
        return rng.choice(self._elites)

    def digest(self) -> str:
        """A hash of the content: equal for two archives with the same elites in the same niches."""
        return digest(sorted((self.niche(e), e.genome, e.fitness, dict(e.measures)) for e in self._elites))

    def __len__(self) -> int:
        return len(self._elites)

    def __iter__(self) -> Iterator[Individual]:
        return iter(sorted(self._elites, key=lambda elite: (-self._quality(elite), elite.id)))

    def _quality(self, individual: Individual) -> float:
        assert individual.fitness is not None
        return -individual.fitness if self.minimize else individual.fitness

    def _gain(self, individual: Individual) -> float:
        return max(0.0, self._quality(individual) - (-self.offset if self.minimize else self.offset))


def _bin(value: float, axis: Measure) -> int:
    position = axis.bins * (value - axis.low) / (axis.high - axis.low) + _NUDGE
    return int(min(max(position, 0), axis.bins - 1))
