"""The genetic algorithm, in a steady state: the baseline that shows what a map adds."""

from random import Random
from typing import Any

from ulmus.archives.elites import Archive
from ulmus.archives.partitions import Niche, Partition
from ulmus.core.records import Individual


class Genetic(Archive):
    """The best `size` individuals, among whom tournaments choose the parents.

    Measures decide nothing. They only count the niches that the members happen to cover, and their QD score.
    """

    def __init__(self, partition: Partition, *, size: int, tournament: int, **scoring: Any) -> None:
        super().__init__(partition, **scoring)
        self._size, self._tournament = size, tournament

    def sample(self, rng: Random) -> Individual:
        return self.ranked[min(rng.randrange(len(self.ranked)) for _ in range(self._tournament))]

    def members(self) -> list[Individual]:
        return list(self.ranked)

    def _admit(self, individual: Individual, niche: Niche) -> bool:
        rank = self.rank(individual)
        if rank >= self._size or any(member.id == individual.id for member in self.ranked[rank : rank + 1]):
            return False
        self.ranked.insert(rank, individual)
        leader = self.leaders.get(niche)
        if leader is None or self._order(individual) < self._order(leader):
            self.qd_score += self._gain(individual) - (self._gain(leader) if leader else 0.0)
            self.leaders[niche] = individual
        if len(self.ranked) > self._size:
            worst = self.ranked.pop()
            if self.leaders[home := self.partition.niche(worst)] is worst:  # so it was the last one there
                self.qd_score -= self._gain(self.leaders.pop(home))
        return True
