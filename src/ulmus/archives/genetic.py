"""The genetic algorithm, in a steady state: the baseline that shows what a map adds."""

from random import Random
from typing import Any

from ulmus.archives.members import Members
from ulmus.archives.partitions import Niche, Partition
from ulmus.core.records import Individual


class Genetic(Members):
    """Keeps the best `size` individuals, and chooses parents among them by tournaments."""

    def __init__(self, partition: Partition, *, size: int, tournament: int, **scoring: Any) -> None:
        super().__init__(partition, **scoring)
        self._size, self._tournament = size, tournament

    def sample(self, rng: Random) -> Individual:
        return self.ranked[min(rng.randrange(len(self.ranked)) for _ in range(self._tournament))]

    def _admit(self, individual: Individual, niche: Niche) -> list[Individual]:
        if self.rank(individual) >= self._size or self.is_elite(individual):
            return [individual]
        self._enter(individual, niche)
        dropped = self.ranked[self._size :]
        for worst in dropped:
            self._leave(worst)
        return dropped
