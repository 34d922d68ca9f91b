"""The map of a run whose archive is the user's own. It follows decisions that are made elsewhere."""

from collections.abc import Callable, Collection
from random import Random
from typing import Any

from ulmus.archives.members import Members
from ulmus.archives.partitions import Partition
from ulmus.core.records import Individual


class DecidedMap(Members):
    """Holds whatever it is told to: by the user's archive in a live run, and by the log in a stored one.

    `best` is the best individual that was ever offered, which need not be a member.
    """

    def __init__(self, partition: Partition, **scoring: Any) -> None:
        super().__init__(partition, **scoring)
        self._by_id: dict[int, Individual] = {}
        self._best: Individual | None = None

    @property
    def best(self) -> Individual | None:
        return self._best

    def sample(self, rng: Random) -> Individual:
        return rng.choice(self.ranked)

    def snapshot(self) -> Any:
        return {**super().snapshot(), "best": self._best and self._best.id}

    def restore(self, snapshot: Any, individual: Callable[[int], Individual]) -> None:
        for member in map(individual, snapshot["members"]):
            self._by_id[member.id] = member
            self._enter(member, self.partition.niche(member))
        self._best, self.qd_score = individual(snapshot["best"]), snapshot["qd_score"]

    def follow(self, individual: Individual, ids: Collection[int]) -> list[Individual]:
        """Take a valid newcomer, with the ids of those that the archive drops. Returns those individuals."""
        self._best = min(self._best or individual, individual, key=self._order)
        displaced = [self._by_id.pop(id) for id in sorted(ids) if id in self._by_id]
        for member in displaced:
            self._leave(member)
        if individual.id in ids:
            return [*displaced, individual]
        self._by_id[individual.id] = individual
        self._enter(individual, self.partition.niche(individual))
        return displaced
