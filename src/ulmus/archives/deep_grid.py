"""Deep-Grid MAP-Elites (Flageat and Cully 2020), for noisy scores: no lucky score holds a niche for good."""

from random import Random
from typing import Any

from ulmus.archives.elites import EliteMap
from ulmus.archives.partitions import Niche, Partition
from ulmus.core.records import Individual
from ulmus.core.seeding import stream


class DeepGrid(EliteMap):
    """Each niche keeps `depth` members. A newcomer always enters, and takes a random member's place.

    A niche's elite is the best of its present members.
    """

    def __init__(self, partition: Partition, *, depth: int, seed: int, **scoring: Any) -> None:
        super().__init__(partition, **scoring)
        self._depth, self._seed = depth, seed
        self._histories: dict[Niche, list[Individual]] = {}

    def sample(self, rng: Random) -> Individual:
        """Draw a niche, and then one of its members in proportion to its lead over the niche's worst."""
        history = self._histories[rng.choice(self._niches)]
        worst = min(map(self._quality, history))  # from a far offset, all odds would be nearly equal
        odds = [self._quality(member) - worst for member in history]
        return rng.choices(history, odds if any(odds) else None)[0]

    def members(self) -> list[Individual]:
        return [member for history in self._histories.values() for member in history]

    def _admit(self, individual: Individual, niche: Niche) -> list[Individual]:
        history = self._histories.setdefault(niche, [])
        if any(member.id == individual.id for member in history):  # a migrant that came before
            return [individual]
        dropped = []
        if len(history) < self._depth:
            history.append(individual)
        else:
            place = stream(self._seed, individual.id, "eviction").randrange(self._depth)
            dropped, history[place] = [history[place]], individual
        if (elite := min(history, key=self._order)) is not self.leaders.get(niche):
            self._crown(niche, elite)
        return dropped
