"""The ranking, the niches and the QD score of an archive that may keep any number in a niche."""

import bisect
from typing import Any

from ulmus.archives.elites import EliteMap
from ulmus.archives.partitions import Niche, Partition
from ulmus.core.records import Individual


class Members(EliteMap):
    """A map in which every member counts as an elite. A subclass decides who enters and who leaves.

    Measures decide nothing. They only count the niches that the members happen to cover, and their QD score.
    """

    def __init__(self, partition: Partition, **scoring: Any) -> None:
        super().__init__(partition, **scoring)
        self._by_niche: dict[Niche, list[Individual]] = {}  # each best first

    def members(self) -> list[Individual]:
        return list(self.ranked)

    def _enter(self, individual: Individual, niche: Niche) -> None:
        self.ranked.insert(self.rank(individual), individual)
        bisect.insort(self._by_niche.setdefault(niche, []), individual, key=self._order)
        self._update_leader(niche)

    def _leave(self, member: Individual) -> None:
        del self.ranked[self.rank(member)]
        neighbours = self._by_niche[niche := self.partition.niche(member)]
        del neighbours[bisect.bisect_left(neighbours, self._order(member), key=self._order)]
        self._update_leader(niche)

    def _update_leader(self, niche: Niche) -> None:
        before = self._gain(self.leaders[niche]) if niche in self.leaders else 0.0
        if neighbours := self._by_niche[niche]:
            self.leaders[niche] = neighbours[0]
        else:
            del self.leaders[niche], self._by_niche[niche]
        self.qd_score += (self._gain(neighbours[0]) if neighbours else 0.0) - before
        if not self.leaders:
            self.qd_score = 0.0  # and not the rounding that it has gathered
