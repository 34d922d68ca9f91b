"""What POET is made of: environments, the agents paired with them, and what happens to the pairs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, Protocol, runtime_checkable

from ulmus.core.commands import LoggedCommand
from ulmus.core.records import Individual, Status

_RECENT = 5  # scores of an incumbent, of which an outsider has to beat the best

Arrays = Mapping[str, Any]  # all that an agent is, as NumPy arrays by name


class Learner(Protocol):
    def train(self, agent: Arrays | None, environment: str, seed: int) -> Arrays:
        """The agent after one more iteration. None stands for a new one.

        Raises `CandidateError` if the environment is at fault, and others work.
        """

    def scores(self, agents: Sequence[Arrays], environment: str) -> Sequence[float]:
        """Score each agent in the environment, independently of the others. Higher is better."""


@runtime_checkable
class RandomLearner(Learner, Protocol):
    """A learner whose episodes differ from one another."""

    def fresh_scores(self, agents: Sequence[Arrays], environment: str) -> Sequence[float]:
        """Score each agent on other episodes than `scores` plays."""


@dataclass(frozen=True)
class Birth:
    """A child that is to be made."""

    id: int
    parent: Individual
    rng: Random
    logged_command: LoggedCommand | None = None  # if a person commanded it
    mates: Sequence[Individual] = ()  # among which an operator of several parents finds the others

    @property
    def instruction(self) -> str:
        return self.logged_command.command.instruction if self.logged_command else ""


class Generator(Protocol):
    def children(self, births: Sequence[Birth]) -> list[Individual]:
        """Make a child for each birth, with its id and parent, and the status `ok` or that of a failure."""


@dataclass(frozen=True)
class Agent:
    key: str  # a hash of its arrays
    age: int  # iterations of training, its ancestors' included


def trained(agent: Agent | None) -> Agent:
    assert agent is not None, "a pair has agents once it has trained"
    return agent


@dataclass(frozen=True)
class Training:
    """Some iterations of training in one environment."""

    agent: Agent | None
    environment: str
    seeds: tuple[int, ...]  # one for each iteration


@dataclass(frozen=True)
class Outcome:
    scores: tuple[float, ...]  # after each iteration; minus infinity for none
    last: Agent
    best: Agent  # the first with the highest score, or where episodes differ, the last
    failure: str = ""  # why the environment ended the training early. With no scores, the agents mean nothing


@dataclass(frozen=True)
class Pair:
    """An admitted environment, with the agent that trains in it and the best that it has had."""

    id: int  # of its environment
    born: int  # the iteration
    agent: Agent | None = None
    recent: tuple[float, ...] = ()  # that agent's latest scores here
    champion: Agent | None = None  # the agent that did best here
    best: float = -math.inf
    trained: int = 0  # iterations of training here
    lineage: int = 0  # the age of its oldest agent
    novel: bool = False  # whether it met the minimal criterion with all agents so far, retired ones too
    retired: int | None = None
    first: float | None = None  # the score with which it was admitted
    fresh: float | None = None  # the champion's score on episodes that had no part in choosing it
    failure: str = ""  # why it was retired before its time

    @property
    def score(self) -> float:
        """The score to report: the fresh one if there is one, since `best` is the luckiest of many."""
        return self.best if self.fresh is None else self.fresh

    def after(self, outcome: Outcome, *, trained: bool = True) -> "Pair":
        # Where episodes differ, an agent that got the most on a few of them may still have much to learn.
        is_record = max(outcome.scores) > self.best or (
            max(outcome.scores) == self.best and self.fresh is not None
        )
        return replace(
            self,
            agent=outcome.last,
            recent=(*self.recent, *outcome.scores)[-_RECENT:],
            champion=outcome.best if is_record else self.champion,
            best=max(self.best, *outcome.scores),
            trained=self.trained + trained * len(outcome.scores),
            lineage=max(self.lineage, outcome.last.age),
        )


@dataclass(frozen=True)
class Transfer:
    iteration: int
    source: int
    target: int
    score: float
    beaten: float


@dataclass
class Round:
    """What had changed by the end of an iteration. A run is a list of these."""

    iteration: int
    pairs: list[Pair] = field(default_factory=list)
    births: list[Individual] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    tryouts: int | None = None  # iterations of training by outsiders whose transfer failed; not in format 1
    seconds: float = 0.0  # these three are what the run had used by then
    tokens: int = 0
    dollars: float = 0.0


class PoetState:
    """The environments, pairs and transfers of a run, as its rounds have left them."""

    def __init__(self, rounds: Sequence[Round] = ()) -> None:
        self.iteration, self.seconds, self.tryouts, self.lacks_tryouts = 0, 0.0, 0, False
        self.environments: list[Individual] = []  # by id, rejected ones too
        self.pairs: dict[int, Pair] = {}  # the oldest first, retired ones too
        self.transfers: list[Transfer] = []
        for one in rounds:
            self.add(one)

    def add(self, one: Round) -> None:
        self.iteration, self.seconds = one.iteration, one.seconds
        self.environments += one.births
        self.pairs |= {pair.id: pair for pair in one.pairs}
        self.transfers += one.transfers
        self.tryouts += one.tryouts or 0
        self.lacks_tryouts |= one.tryouts is None

    @property
    def living(self) -> list[Pair]:
        return [pair for pair in self.pairs.values() if pair.retired is None]

    @property
    def trained(self) -> int:
        """The iterations of training that all agents have had together."""
        return self.tryouts + sum(pair.trained for pair in self.pairs.values())

    def genome(self, pair: Pair) -> str:
        return self.environments[pair.id].genome

    def reject(self, id: int, reason: str) -> None:
        self.environments[id] = replace(self.environments[id], status=Status.INVALID, feedback=reason)

    def annecs(self, solved: float) -> int:
        """The accumulated number of novel environments created and solved (Wang et al. 2020)."""
        return sum(pair.novel and pair.score > solved for pair in self.pairs.values())
