"""The Pareto front over a task's examples, from which GEPA (Agrawal et al. 2025) draws its parents."""

import functools
from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any

from ulmus.core.records import Individual

_TIES = 16  # the latest that are kept for each example, so that memory stays flat


class Front:
    """Keeps the individuals that are best on some example, however poor their mean."""

    def __init__(self, *, minimize: bool) -> None:
        self._sign = -1 if minimize else 1
        self._leaders: dict[int, list[Individual]] = {}  # by example

    def add(self, individual: Individual) -> None:
        for case, score in enumerate(individual.cases):
            leaders = self._leaders.setdefault(case, [])
            lead = self._sign * (score - leaders[0].cases[case]) if leaders else 1
            if lead > 0:
                leaders.clear()
            if lead >= 0 and all(leader.id != individual.id for leader in leaders):
                leaders[:] = [*leaders[1 - _TIES :], individual]
                vars(self).pop("_tickets", None)

    def sample(self, rng: Random) -> Individual:
        """Draw a parent, with odds in proportion to the number of examples on which it leads."""
        return rng.choice(self._tickets)

    def snapshot(self) -> Any:
        return [[leader.id for leader in leaders] for leaders in self._leaders.values()]

    def restore(self, snapshot: Any, individual: Callable[[int], Individual]) -> None:
        self._leaders = {case: list(map(individual, ids)) for case, ids in enumerate(snapshot)}

    @functools.cached_property
    def _tickets(self) -> list[Individual]:
        """Each leader, once for each example that it leads on, unless others lead on all of those too."""
        everyone = {leader.id: leader for leaders in self._leaders.values() for leader in leaders}
        led: dict[int, list[int]] = {id: [] for id in everyone}
        for case, leaders in self._leaders.items():
            for leader in leaders:
                led[leader.id].append(case)
        holders = Counter({case: len(leaders) for case, leaders in self._leaders.items()})
        tickets = []
        for one in sorted(everyone.values(), key=lambda one: (self._sign * (one.fitness or 0.0), one.id)):
            if all(holders[case] > 1 for case in led[one.id]):
                holders.subtract(led[one.id])
            else:
                tickets += [one] * len(led[one.id])
        return tickets
