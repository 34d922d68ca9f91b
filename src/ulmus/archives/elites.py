"""MAP-Elites' archive (Mouret and Clune 2015): the best individual found so far in each niche."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

from ulmus.archives.archive import Archive
from ulmus.archives.partitions import Niche, Partition
from ulmus.core.records import Individual
from ulmus.core.seeding import digest


class EliteMap(Archive):
    """Keeps the best individual in each niche. The other built-in archives change whom it admits.

    Iterating gives the elites, best first, and the length is the number of niches.
    `qd_score` is the sum, over the niches, of how much better than `offset` each one's best is. One that is
    worse counts as zero, so that filling a niche never lowers the score.
    """

    def __init__(self, partition: Partition, *, minimize: bool = False, offset: float = 0.0) -> None:
        self.partition, self.minimize, self.offset = partition, minimize, offset
        self.qd_score = 0.0
        self.ranked: list[Individual] = []  # best first, and the older of two equals
        self.leaders: dict[Niche, Individual] = {}
        self._niches: list[Niche] = []  # in the order of their discovery
        self._confirmed = -1  # the latest best that was measured again. No lucky score takes its niche

    @property
    def best(self) -> Individual | None:
        return self.ranked[0] if self.ranked else None

    def add(self, individual: Individual) -> list[Individual]:
        """Offer a newcomer, and return those that are dropped. One that failed is always refused."""
        return self._admit(individual, self.partition.niche(individual)) if individual.ok else [individual]

    def sample(self, rng: Random) -> Individual:
        """Draw an elite to be a parent, by this archive's own rule."""
        return self.leaders[rng.choice(self._niches)]

    def members(self) -> list[Individual]:
        """The individuals that it holds, in an order in which adding them builds it again."""
        return list(self.leaders.values())

    def proportional(self, individuals: Sequence[Individual], rng: Random) -> Individual:
        """Draw one of the individuals, with odds in proportion to its fitness past the offset."""
        odds = list(map(self._gain, individuals))
        return rng.choices(individuals, odds if any(odds) else None)[0]

    def rank(self, individual: Individual) -> int:
        """How many elites stand before it."""
        return bisect.bisect_left(self.ranked, self._order(individual), key=self._order)

    def is_elite(self, individual: Individual) -> bool:
        rank = self.rank(individual) if individual.ok else len(self.ranked)
        return rank < len(self.ranked) and self.ranked[rank].id == individual.id

    def digest(self) -> str:
        """A hash of the content: equal for two archives with the same members in the same niches."""
        rows = [
            (self.partition.niche(m), m.genome, m.fitness or 0.0, dict(m.measures)) for m in self.members()
        ]
        return digest(sorted(rows, key=lambda row: row[:3]))

    def snapshot(self) -> Any:
        return {"members": [member.id for member in self.members()], "qd_score": self.qd_score}

    def restore(self, snapshot: Any, individual: Callable[[int], Individual]) -> None:
        for id in snapshot["members"]:
            self.add(individual(id))
        self.qd_score = snapshot["qd_score"]  # with the rounding that it had gathered

    def __len__(self) -> int:
        return len(self.leaders)

    def __iter__(self) -> Iterator[Individual]:
        return iter(self.ranked)

    def _admit(self, individual: Individual, niche: Niche) -> list[Individual]:
        rival = self.leaders.get(niche)
        if individual.confirmed and individual.id > self._confirmed:
            self._confirmed = individual.id
        elif rival and (rival.id == self._confirmed or self._quality(individual) <= self._quality(rival)):
            return [individual]
        self._crown(niche, individual)
        return [rival] if rival else []

    def _crown(self, niche: Niche, elite: Individual) -> None:
        if former := self.leaders.get(niche):
            self.qd_score -= self._gain(former)
            del self.ranked[self.rank(former)]
        else:
            self._niches.append(niche)
        self.leaders[niche] = elite
        self.qd_score += self._gain(elite)
        self.ranked.insert(self.rank(elite), elite)

    def _order(self, individual: Individual) -> tuple[float, int]:
        return -self._quality(individual), individual.id

    def _quality(self, individual: Individual) -> float:
        assert individual.fitness is not None
        return -individual.fitness if self.minimize else individual.fitness

    def _gain(self, individual: Individual) -> float:
        return max(0.0, self._quality(individual) - (-self.offset if self.minimize else self.offset))
