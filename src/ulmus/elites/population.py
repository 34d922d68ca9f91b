"""What the search knows: the map, its islands, how each parent has fared, and the bandit's evidence.

All of it follows from the individuals in order of id, so a resumed run chooses as an unbroken one does.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from ulmus.archives.archive import has_entered
from ulmus.archives.elites import EliteMap
from ulmus.archives.front import Front
from ulmus.core.records import Individual, Status
from ulmus.elites.bandit import Bandit
from ulmus.elites.selection import ReadOnly, Rule, built_in_rule
from ulmus.elites.settings import Settings

_RECENT = 4  # children for which a failure is news to any parent
_FORGET_EVERY = 1024


class Population:
    """The archive and its islands, from which parents are drawn. Every seed starts on every island.

    `archive` holds the elites of all islands. `own_rule` is the user's, and replaces `settings.selection`.
    """

    def __init__(
        self,
        new_archive: Callable[[], EliteMap],
        settings: Settings,
        bandit: Bandit,
        own_rule: Rule | None = None,
    ) -> None:
        self.archive = new_archive()
        self.islands = [new_archive() for _ in range(settings.islands)] if settings.islands > 1 else []
        self.bandit = bandit
        self.settings = settings
        self.has_own_rule = own_rule is not None
        fronts = [Front(minimize=self.archive.minimize) for _ in range(settings.islands)]
        self._fronts = fronts if settings.selection == "pareto" else []  # no other rule needs them filled
        self._born = 0
        self._children: Counter[int] = Counter()
        self._failures: dict[int, Individual] = {}  # by parent
        self._news: tuple[int, Individual] | None = None  # the latest failure, and when it was born
        self._rules = [
            own_rule or built_in_rule(settings.selection, self.island(number), front, self._children)
            for number, front in enumerate(fronts)
        ]

    def island(self, number: int) -> EliteMap:
        return self.islands[number] if self.islands else self.archive

    def elites(self, island: int) -> list[Individual]:
        """An island's elites, best first. While a user's archive is empty, the run's best stands in."""
        home = self.island(island)
        return home.ranked or ([home.best] if home.best else [])

    def parents(self, island: int, rng: Random) -> tuple[Individual, ...]:
        """Draw a parent by the run's rule of selection. A user's rule may give several."""
        if not (home := self.island(island)).ranked:
            return tuple(self.elites(island))
        drawn = self._rules[island](ReadOnly(home), rng)
        return (drawn,) if isinstance(drawn, Individual) else tuple(drawn)

    def inspirations(
        self, parent: Individual, island: int, rng: Random
    ) -> tuple[list[Individual], list[Individual], Individual | None]:
        """What a child's brief holds as `top`, `diverse` and `failure`."""
        ranked, settings = self.island(island).ranked, self.settings
        top = [elite for elite in ranked[: settings.top + 1] if elite.id != parent.id][: settings.top]
        rest = range(settings.top, len(ranked))
        drawn = [ranked[rank] for rank in rng.sample(rest, min(len(rest), settings.diverse + 2))]
        shown = {elite.id for elite in (parent, *top)}
        diverse = [elite for elite in drawn if elite.id not in shown][: settings.diverse]
        news = self._news[1] if self._news and self._born - self._news[0] < _RECENT else None
        top.sort(key=lambda elite: elite.id)  # a newcomer then changes only the end of a cached prefix
        return top, diverse, self._failures.get(parent.id, news)

    def add(self, individual: Individual) -> Sequence[Individual]:
        """Learn from the next individual, and return those that the run's archive drops."""
        dropped = self.archive.add(individual)
        if not individual.parents:
            for island in self.islands:
                island.add(individual)
            for front in self._fronts:
                front.add(individual)
            return dropped
        if self._fronts:
            self._fronts[individual.island].add(individual)
        home = self.island(individual.island)
        settled = has_entered(individual, home.add(individual) if self.islands else dropped)
        self.bandit.learn(individual, 1 - 0.75 * home.rank(individual) / len(home.ranked) if settled else 0)
        self._note(individual)
        if self.islands and self._born % (self.settings.migration_interval * len(self.islands)) == 0:
            self._migrate()
        if self._born % _FORGET_EVERY == 0:
            self._forget()
        return dropped

    def snapshot(self) -> Any:
        return {
            "archives": [archive.snapshot() for archive in (self.archive, *self.islands)],
            "fronts": [front.snapshot() for front in self._fronts],
            "evidence": self.bandit.snapshot(),
            "born": self._born,
            "children": list(self._children.items()),
            "failures": [failure.id for failure in self._failures.values()],
            "news": self._news and [self._news[0], self._news[1].id],
        }

    def restore(self, snapshot: Any, individual: Callable[[int], Individual]) -> None:
        individual = functools.cache(individual)
        for archive, state in zip((self.archive, *self.islands), snapshot["archives"], strict=True):
            archive.restore(state, individual)
        for front, state in zip(self._fronts, snapshot["fronts"], strict=True):
            front.restore(state, individual)
        self.bandit.restore(snapshot["evidence"])
        self._born = snapshot["born"]
        self._children.update(dict(snapshot["children"]))
        self._failures = {failure.parents[0]: failure for failure in map(individual, snapshot["failures"])}
        self._news = (news := snapshot["news"]) and (news[0], individual(news[1]))

    def _note(self, child: Individual) -> None:
        self._born += 1
        self._children.update(child.parents)
        if child.model and child.ok:
            self._failures.pop(child.parents[0], None)
        elif child.model and child.status not in (Status.TOO_LONG, Status.REFUSED):
            self._failures[child.parents[0]] = child
            self._news = self._born, child

    def _migrate(self) -> None:
        """Copy the best of each island to the next, round a ring."""
        rate = self.settings.migration_rate
        leaving = [island.ranked[: math.ceil(rate * len(island.ranked))] for island in self.islands]
        for number, island in enumerate(self.islands):
            for migrant in leaving[number - 1]:
                island.add(migrant)
                if self._fronts:
                    self._fronts[number].add(migrant)

    def _forget(self) -> None:
        """Forget the parents that have lost their niche, so that memory stays flat."""
        living = {elite.id for island in self.islands or [self.archive] for elite in island.members()}
        for id in self._children.keys() - living:
            del self._children[id]
        self._failures = {id: failure for id, failure in self._failures.items() if id in living}
