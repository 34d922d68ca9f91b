"""What the search knows. All of it follows from the log, so a resumed run makes the same choices."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from random import Random
from statistics import fmean

from ulmus.archives.decided import DecidedMap
from ulmus.archives.front import Front
from ulmus.archives.partitions import Grid
from ulmus.core.commands import FAVOURED_SHARE, Preferences
from ulmus.core.records import Individual
from ulmus.elites.bandit import Bandit
from ulmus.operators.variation import Arm
from ulmus.pipelines.candidates import Candidate, candidate_of, merged
from ulmus.pipelines.sizes import MEASURES, Size
from ulmus.run.log import Log

MERGE = "merge"

_GREED = 0.75  # the share of children whose parent is the best
_RECENT = 16  # valid candidates that are kept at hand, and children of any kind
_PANEL = 5  # of those, beside the best, that tell which examples are hard
_MERGES = 2  # that one lineage is given
_HARD = 64  # reflection examples that are remembered as failed


def beside_the_best(scores: Sequence[float], best: Sequence[float]) -> float:
    """A candidate's likely mean on the best's examples, by how the two compare on those that both have."""
    mean = fmean(best) + fmean(scores[: len(best)]) - fmean(best[: len(scores)])
    return max(min(*scores, *best), min(mean, max(*scores, *best)))


class Population:
    def __init__(self, log: Log, arms: Sequence[Arm]) -> None:
        self.archive = DecidedMap(Grid(MEASURES))
        self.hosted = {arm.model for arm in arms if arm.hosted}
        self.bandit = Bandit(arms, learns=True, sees_prices=True)
        self.children: deque[Individual] = deque(maxlen=_RECENT)
        self.hard: dict[int, None] = {}  # the positions of reflection examples, the latest last
        self.made: Counter[str] = Counter()  # by operator
        self.barren: Counter[str] = Counter()  # how many times in a row each has made no candidate
        self.valid = self.unscored = self.unwritten = self.since_best = 0  # all but the first are streaks
        self._log, self._front = log, Front(minimize=False)
        self._recent: deque[Individual] = deque(maxlen=_RECENT)
        self._extended: dict[int, Sequence[float]] = {}  # the scores that former bests had in the end
        self._merges: Counter[int] = Counter()
        self._line: dict[int, Individual] = {}  # the best's ancestors, with itself

    def add(self, one: Individual, dropped: Collection[int]) -> None:
        """Take in the next individual, with the ids of those that the map drops for it."""
        if one.ok:
            self.archive.follow(one, dropped)
            self._front.add(one)
            self._recent.append(one)
        if not one.id:
            self.seed = self.best = one
        elif one.confirmed:
            if before := self._log.confirmation(one.id - 1):
                kept = {elite.id for elite in (self.seed, *self.archive, *self._recent)}
                self._extended = {id: self._extended[id] for id in self._extended.keys() & kept}
                self._extended[before.best] = before.recent
            self.best = one
        if self.best is one:
            self._line = {ancestor.id: ancestor for ancestor in self._ancestors(one)}
        if one.id:
            self._count(one)

    def dropped_for(self, one: Individual, best: Sequence[float]) -> set[int]:
        """The id of a newcomer, or of the elite whose niche it takes. The best never loses its own."""
        if not one.ok:
            return {one.id}
        if not (elite := self.archive.leaders.get(self.archive.partition.niche(one))):
            return set()
        is_better = elite.id != self.best.id and fmean(one.cases) > self.likely_mean(elite, best)
        return {elite.id if one.confirmed or is_better else one.id}

    def parent(self, rng: Random, preferences: Preferences) -> Individual:
        """Mostly the best, and else one that leads on some examples, as in GEPA."""
        if preferences.favoured and rng.random() < FAVOURED_SHARE:
            return rng.choice(preferences.favoured)
        drawn = self.best if rng.random() < _GREED else self._front.sample(rng)
        others = drawn, self.best, *self.archive, *self._recent
        return next((one for one in others if one.id not in preferences.banned), drawn)

    def panel(self) -> list[Sequence[float]]:
        others = (one for one in self._recent if one.id != self.best.id)
        return [one.cases for one in sorted(others, key=lambda one: -fmean(one.cases))[:_PANEL]]

    def bar(self, child: Candidate, size: Size, parent: Individual, best: Sequence[float]) -> float:
        """The mean that makes a child worth keeping: as the best, as a cheaper one, or as one to merge.

        `best` has the best's scores on the present examples.
        """
        rivals = [one for one in (self.best, *self.archive) if not size.undercuts(Size.of(one))]
        bar = max(self.likely_mean(one, best) for one in rivals or [self.seed])
        ours = candidate_of(self.best)
        fork = self._common_ancestor(self.best, parent)
        can_merge = merged(candidate_of(fork), ours, child) not in (ours, child)
        return min(bar, fmean(best), self.likely_mean(parent, best) if can_merge else bar)

    def likely_mean(self, one: Individual, best: Sequence[float]) -> float:
        if one.id == self.best.id or not one.cases:
            return fmean(best)
        return beside_the_best(self._extended.get(one.id, one.cases), best)

    def merges(self, banned: frozenset[int]) -> Iterator[tuple[Individual, Candidate]]:
        """Each recent candidate that gained on another line than the best's, and the two as one."""
        for one in reversed(self._recent):
            is_due = one.id not in self._line and one.data.get("gained") and self._merges[one.id] < _MERGES
            if is_due and banned.isdisjoint((one.id, self.best.id)):
                yield one, self.merged(self.best, one)

    def merged(self, first: Individual, second: Individual) -> Candidate:
        return merged(*map(candidate_of, (self._common_ancestor(first, second), first, second)))

    def _common_ancestor(self, first: Individual, second: Individual) -> Individual:
        line = {one.id for one in self._ancestors(first)}
        return next((one for one in self._ancestors(second) if one.id in line), self.seed)

    def _ancestors(self, one: Individual) -> Iterator[Individual]:
        """The individual, and then its line of first parents."""
        yield one
        while one.parents:
            one = self._line.get(one.parents[0]) or self._log.individual(one.parents[0])
            yield one

    def _count(self, child: Individual) -> None:
        self.children.append(child)
        self.made[child.operator] += 1
        self.valid += child.is_valid
        self.barren[child.operator] = 0 if child.genome else self.barren[child.operator] + 1
        self.unscored = 0 if child.is_valid else self.unscored + 1
        self.since_best = 0 if child.confirmed else self.since_best + 1
        if child.model:
            self.unwritten = 0 if child.genome else self.unwritten + 1
        if child.operator == MERGE:
            self._merges.update(child.parents[1:])
        self.bandit.learn(child, 1.0 if child.confirmed else 0.5 * bool(child.data.get("gained")))
        for position, has_failed in child.data.get("reflected_on", ()):
            self.hard.pop(position, None)
            self.hard |= {position: None} if has_failed else {}
        self.hard = dict.fromkeys(list(self.hard)[-_HARD:])
