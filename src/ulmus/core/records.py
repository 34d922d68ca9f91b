"""The frozen records that a run is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any

from ulmus.core import bundle

MAX_GENOME = 1_000_000  # characters


# The kinds of change that Ulmus asks a chat model for, and what a reader of the run is told of each.
MOVES = {
    "change": "a change",
    "found": "a first method",
    "refine": "a refinement",
    "extend": "a new part",
    "simplify": "a simplification",
    "speed-up": "a speed-up",
    "combine": "a combination of two",
    "explore": "a step across the map",
    "afresh": "a fresh start",
    "ideas": "a new idea when stuck",
    "follow-up": "a follow-up of an idea",
    "repair": "a repair",
}


def out_of(budget: int | None, joint: str = " of ") -> str:
    return "" if budget is None else f"{joint}{budget}"


class Status(StrEnum):
    """What became of a candidate. Only `ok` ones enter the archive."""

    OK = "ok"
    DUPLICATE = "duplicate"  # an earlier individual has the same genome
    UNPARSED = "unparsed"  # the operator got no child out of the reply or the parent
    REFUSED = "refused"  # the model, or its service, would not answer
    TOO_LONG = "too_long"  # the prompt did not fit the model's context
    SYNTAX = "syntax"
    ERROR = "error"  # the candidate raised an exception
    CRASH = "crash"  # its process ended
    TIMEOUT = "timeout"
    LIMIT = "limit"  # too much memory, output or scratch space
    INVALID = "invalid"  # it ran, and the scorer rejected what it made
    SCREENED = "screened"  # a prompt that did too poorly on a few examples to be given the rest


@dataclass(frozen=True)
class Score:
    """What a scorer says of one candidate.

    `measures` place it in the map. `feedback` is shown to the model when it rewrites this candidate.
    `data` is any JSON worth keeping, such as the design that the candidate produced.
    `embedding` is a vector that places it in a `cvt` archive. `cases` are its scores on each of the task's
    examples, for `selection="pareto"`.
    """

    fitness: float
    measures: Mapping[str, float] = field(default_factory=dict)
    feedback: str = ""
    data: Any = None
    _: KW_ONLY
    embedding: Sequence[float] = ()
    cases: Sequence[float] = ()


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A checked score, or a failure with its reason in `feedback`. `node` made it, if in a cluster.

    `unverified` says why the score could be forged by the candidate, or distorted by its isolation, if so.
    `seconds` and `megabytes` are what it used of the limits on time and memory, if that is known.
    If it `calls_out`, its scorer asked a model, called a server or started a program, which may cost money.
    """

    status: Status
    fitness: float | None = None
    measures: Mapping[str, float] = field(default_factory=dict)
    feedback: str = ""
    data: Any = None
    embedding: tuple[float, ...] = ()
    cases: tuple[float, ...] = ()
    node: str | None = field(default=None, compare=False)
    unverified: str = ""
    seconds: float | None = field(default=None, compare=False)
    megabytes: float | None = field(default=None, compare=False)
    calls_out: bool = field(default=False, compare=False)

    @property
    def ok(self) -> bool:
        return self.status == Status.OK

    @property
    def is_valid(self) -> bool:
        """Whether it ran, though it may have been screened out before it had a score."""
        return self.status in (Status.OK, Status.SCREENED)


@dataclass(frozen=True, kw_only=True)
class Individual(Evaluation):
    """A genome, where it came from and how it did. Seeds take the first ids, and children follow."""

    id: int
    genome: str
    parents: tuple[int, ...] = ()
    operator: str = "seed"
    model: str | None = None
    island: int = 0
    move: str = ""  # the kind of change that Ulmus asked a chat model for: a key of `MOVES`
    follows: int | None = None  # the child that it takes up: to repair it, to tune it, or to try its idea
    idea: str = ""  # the model's own account of the change, in a line
    next_ideas: tuple[str, ...] = ()  # further ones that it gave, for later children to try
    trials: int = 0  # how many versions its operator evaluated, to choose this one
    dollars: float | None = field(default=0.0, compare=False)  # that its replies cost; None if not known
    instruction: str = ""  # what the model was told to do, if that was not the operator's own
    variant: str = ""  # a new wording of it, which half of its children try
    adapter: int = 0  # how often its model had been trained, in a run that learns
    # Its scores, if it was measured again and they varied. `fitness` is then a mean.
    measurements: tuple[float, ...] = ()
    confirmed: bool = False  # it became the best, in a run whose scores vary

    @property
    def files(self) -> dict[str, str]:
        """The texts by name, if the genome is several files. If not, it is one text with an empty name."""
        return bundle.split(self.genome)


@dataclass(frozen=True)
class Measure:
    """One axis of the map: `bins` equal intervals from `low` to `high`."""

    low: float
    high: float
    bins: int = 10
    labels: tuple[str, ...] = ()  # of the bins, if the measure is a choice among names

    @classmethod
    def among(cls, labels: Sequence[str]) -> "Measure":
        """An axis that is a choice among labels. Its values are the labels' numbers, from 0."""
        return cls(-0.5, len(labels) - 0.5, len(labels), tuple(labels))

    def label(self, value: float) -> str:
        return self.labels[round(value)] if 0 <= round(value) < len(self.labels) else ""


@dataclass(frozen=True)
class Progress:
    """A run's totals after some individual. `evaluated` and `valid` count children, not seeds."""

    evaluated: int = 0
    valid: int = 0
    niches: int = 0
    qd_score: float = 0.0
    best: float | None = None


@dataclass(frozen=True)
class Spend:
    """What a run had used at some moment, over all its sessions. Calls of no known price count as free."""

    seconds: float = 0.0
    tokens: int = 0
    dollars: float = 0.0


@dataclass(frozen=True)
class Tally:
    """What some children cost and yielded. `elites` entered the archive, and `records` were the best yet."""

    children: int = 0
    valid: int = 0
    elites: int = 0
    records: int = 0
    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0  # among the prompt tokens
    reply_tokens: int = 0
    dollars: float | None = 0.0  # None if some call had no known price
