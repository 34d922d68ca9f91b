"""What a domain tells the rest of Ulmus: seeds, a scorer, and how to describe and draw a genome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ulmus.core.records import Individual, Measure, Score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ulmus.core.operator import Operator

Instruction = tuple[str, ...] | Callable[[Individual], str]  # texts to draw from, or a function of the parent
Draw = Callable[[Individual, "Axes"], object]  # the user's function for a picture
Aim = Literal["none", "header", "lines"]
Selection = Literal["uniform", "weighted", "proportional", "pareto"]


@dataclass(frozen=True)
class Template:
    """An edit with gaps: the child is `before`, then the parts, then `after`.

    A part is fixed text, or a tuple of the texts that may fill a gap.
    """

    before: str
    parts: tuple[str | tuple[str, ...], ...]
    after: str


@dataclass(frozen=True)
class Brief:
    """What operators may know of a task."""

    language: str = "python"  # as a fenced block names it; "text" is prose
    description: str = ""
    minimize: bool = False
    examples: tuple[str, ...] = ()  # varied genomes, shown to a model that makes short edits
    template: Callable[[Individual, Random], Template] | None = None
    untold: frozenset[str] = frozenset()  # measures that would mean nothing to a model
    instruction: Instruction = ()
    filename: str = "program.py"  # as a diff names the genome

    # A domain's own operators, which come before those of the same name, and the defaults among all of them.
    operators: Mapping[str, "Operator"] = field(default_factory=dict)
    for_small: tuple[str, ...] = ()  # for a model that can only continue a text
    for_chat: tuple[str, ...] = ()
    founders: tuple[str, ...] = ()  # make the initial children; `guided` only for a model that it suits
    obeying: str | None = None  # carries out a person's instruction with a model that only continues

    # The run sets these.
    instructed: bool = False  # whether the model at hand follows instructions in a chat
    aim: Aim | None = None


class Artist(Protocol):
    """Pictures of an individual, made from what is stored of it. No genome is run."""

    def draw(self, individual: Individual, axes: "Axes") -> None:
        """Draw it small, for its niche in the map."""

    def svg(self, individual: Individual) -> str:
        """Draw it large, and perhaps moving."""


@dataclass(frozen=True)
class Task:
    seeds: Sequence[str]
    score: Callable[[Any], Score | float] | None  # given a Program or a text; None if scores are told
    fingerprint: str  # changes when the scorer does
    brief: Brief = Brief()
    prelude: str = ""  # source that runs in the sandbox before each candidate
    measures: Mapping[str, Measure] = field(default_factory=dict)
    noisy: bool = False
    stages: Sequence[tuple[Callable[[Any], Score | float], float]] = ()  # to pass before `score` is called
    axes: Mapping[str, int] = field(default_factory=dict)  # bins of measures whose ranges follow the seeds
    suffix: str = ".py"  # of a genome's file
    offset: float | None = None  # of the QD score
    selection: Selection | None = None  # that suits it, in an archive with no rule of its own
    # For the first seed and the best, at the end. A folder's evaluator is known by the hash of its code.
    held_out: Callable[[Any], Score | float] | str | None = None
    keyless_fingerprint: str = ""  # as `fingerprint`, but blind to the keys that the scorer holds
    goal: Any = None  # `data` that the artist can draw, of what the task aims at
    is_own: bool = False  # its scorers are the user's, and not a built-in domain's
    draw: Draw | None = None
