"""How a run's children did and what they cost, by move. The log keeps the sums, so few children are read."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ulmus.core.records import Status
from ulmus.elites.header import Header
from ulmus.run.log import Log
from ulmus.run.outlines import NOT_EVALUATED, Bill, Outline

OUTCOMES = "gained", "no_gain", "failed"
_PAGE = 1024


class Outcomes:
    """The sums over the first `count` individuals. They start from the last that the log has up to `stop`.

    An idea is lost if a model's child failed or did not beat its parent, and no repair took its place.
    """

    def __init__(self, log: Log, header: Header, stop: int) -> None:
        self._sign = -1 if header.identity.minimize else 1
        self._scores: dict[int, float | None] = {}  # by id: its fitness, or if it failed that of its source
        self._stored, self._sums = log.outcomes(stop, _Sums.parsed) or (0, _Sums())
        self._sums.lost, self._sums.repaired = [], []
        self.count = self._stored

    @property
    def moves(self) -> list[str]:
        """The moves and the operators that have none, unless no child has a move."""
        return sorted({move for move, _ in self._sums.children}) if self._sums.has_moves else []

    @property
    def lost_ideas(self) -> int:
        return self._sums.lost_ideas

    def children(self, move: str, outcome: str) -> int:
        return self._sums.children[move, outcome]

    def bill(self, *, move: str | None = None, outcome: str | None = None) -> Bill:
        bills = self._sums.bills.items()
        return Bill.of_all(
            bill for key, bill in bills if move in (None, key[0]) and outcome in (None, key[1])
        )

    def read(self, log: Log, stop: int) -> None:
        """Add the individuals before `stop`."""
        for start in range(self.count, stop, _PAGE):
            for one in log.outlines(start, min(stop, start + _PAGE)):
                self._add(one, log)
                self.count = one.id + 1

    def store(self, log: Log) -> None:
        log.add_outcomes(self.count, self._sums.as_json())

    def lost_ids(self, log: Log) -> Iterator[int]:
        """The last child of each lost idea, the latest first."""
        repaired: set[int] = set()
        found: tuple[int, _Sums] | None = self._stored + 1, self._sums
        while found:
            count, sums = found
            repaired.update(sums.repaired)
            yield from (id for id in reversed(sums.lost) if id not in repaired)
            found = log.outcomes(count - 1, _Sums.parsed)

    def outcome(self, child: Outline, log: Log) -> str:
        if child.fitness is None:
            return "no_gain" if child.status == Status.SCREENED else "failed"
        before = self._score(child.source, log)
        return "gained" if before is None or self._sign * (child.fitness - before) > 0 else "no_gain"

    def is_lost(self, child: Outline, log: Log) -> bool:
        """Whether the child's idea is lost, but for any repair of it."""
        says_something = child.idea or child.move == "repair" or child.status not in NOT_EVALUATED
        return bool(child.model and says_something) and self.outcome(child, log) != "gained"

    def _add(self, one: Outline, log: Log) -> None:
        if one.fitness is not None:
            self._scores[one.id] = one.fitness
        if one.source is None:
            return
        sums, key = self._sums, (one.move or one.operator, self.outcome(one, log))
        sums.children[key] += 1
        sums.bills[key] = sums.bills[key].plus(one.bill)
        sums.has_moves |= bool(one.move)
        if one.move == "repair" and self.is_lost(log.outline(one.source), log):
            sums.repaired.append(one.source)
            sums.lost_ideas -= 1
        if self.is_lost(one, log):
            sums.lost.append(one.id)
            sums.lost_ideas += 1

    def _score(self, id: int | None, log: Log) -> float | None:
        while id is not None and id not in self._scores:
            if (one := log.outline(id)).fitness is None:
                id = one.source
            else:
                self._scores[id] = one.fitness
        return None if id is None else self._scores[id]


def has_asked_a_model(log: Log) -> bool:
    """A run that has not has no ideas and no bill, so its children are never summed."""
    return any(model for _, model in log.tallies())


def store_outcomes(log: Log, count: int) -> None:
    """Bring the log's sums up to `count` individuals, a page at a time if they are far behind."""
    if not has_asked_a_model(log):
        return
    header = Header.read(log)
    while (outcomes := Outcomes(log, header, count)).count < count:
        outcomes.read(log, min(count, outcomes.count + _PAGE))
        outcomes.store(log)


@dataclass
class _Sums:
    """A row of the log. `lost` and `repaired` are the ids since the row before, and the rest are totals."""

    children: Counter[tuple[str, str]] = field(default_factory=Counter)  # by move and outcome
    bills: dict[tuple[str, str], Bill] = field(default_factory=lambda: defaultdict(Bill))
    has_moves: bool = False
    lost_ideas: int = 0
    lost: list[int] = field(default_factory=list)
    repaired: list[int] = field(default_factory=list)

    def as_json(self) -> str:
        rows = [[*key, count, *self.bills[key]] for key, count in self.children.items()]
        return json.dumps([rows, self.has_moves, self.lost_ideas, self.lost, self.repaired])

    @classmethod
    def parsed(cls, body: str) -> "_Sums":
        rows, *rest = json.loads(body)
        sums = cls(Counter(), defaultdict(Bill), *rest)
        for move, outcome, count, *bill in rows:
            sums.children[move, outcome], sums.bills[move, outcome] = count, Bill(*bill)
        return sums
