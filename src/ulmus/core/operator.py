"""An operator turns a parent into a child, with at most one model call between."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from ulmus.core.model import Reply, Request
from ulmus.core.records import Individual
from ulmus.core.task import Brief


@dataclass(frozen=True)
class Kin:
    """The parent, and the others that a model may learn from."""

    parent: Individual
    top: Sequence[Individual] = ()
    diverse: Sequence[Individual] = ()
    failure: Individual | None = None  # a recent child that failed, of this parent if there is one
    mates: Sequence[Individual] = ()  # the other parents of a crossover
    instruction: str = ""  # in place of the operator's own


@dataclass(frozen=True)
class Question:
    """A request, and how to read the reply.

    `read` gives versions of the child, the fullest first: the first that proves valid is kept.
    It raises `CandidateError` if the reply holds none.
    """

    request: Request
    read: Callable[[Reply], Sequence[str]]


# Returns the child itself if it needs no model.
Operator = Callable[[Kin, Brief, Random], Question | str]
