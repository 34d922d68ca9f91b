"""What a domain tells the rest of Ulmus: seeds, a scorer, and how to describe and draw a genome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ulmus.core.operator import Brief, Operator
from ulmus.core.patch import FileStyle
from ulmus.core.records import Individual, Measure, Score

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Instruction = tuple[str, ...] | Callable[[Individual], str]  # texts to draw from, or a function of the parent
Draw = Callable[[Individual, "Axes"], object]  # the user's function for a picture
Selection = Literal["uniform", "greedy", "weighted", "proportional", "pareto"]


@dataclass(frozen=True)
class TaskOperators:
    """A task's own operators, and the names of those that it uses if the user names none."""

    own: Mapping[str, Operator] = field(default_factory=dict)  # they come before built-ins of the same name
    for_small: tuple[str, ...] = ()  # for a model that can only continue a text
    for_chat: tuple[str, ...] = ()
    founders: tuple[str, ...] = ()  # make the initial children; `guided` only for a model that it suits
    for_commands: str | None = None  # carries out a person's instruction with a model that only continues


class Artist(Protocol):
    """Pictures of an individual, made from what is stored of it. No genome is run."""

    def draw(self, individual: Individual, axes: "Axes") -> None:
        """Draw it small, for its niche in the map."""

    def svg(self, individual: Individual) -> str:
        """Draw it large, and perhaps moving."""


@dataclass(frozen=True)
class Task:
    """All that a run needs of a problem: its seeds, its scorer, its measures and its operators."""

    seeds: Sequence[str]
    score: Callable[[Any], Score | float] | None  # given a Program or a text; None if scores are told
    fingerprint: str  # changes when the scorer does
    brief: Brief = field(default_factory=Brief)
    prelude: str = ""  # source that runs in the sandbox before each candidate
    measures: Mapping[str, Measure] = field(default_factory=dict)
    noisy: bool = False
    stages: Sequence[tuple[Callable[[Any], Score | float], float]] = ()  # to pass before `score` is called
    axes: Mapping[str, int] = field(default_factory=dict)  # bins of measures whose ranges follow the seeds
    suffix: str = ".py"  # of a genome's file
    offset: float | None = None  # of the QD score
    selection: Selection | None = None  # that suits it, in an archive with no rule of its own
    # For the seed and the best, at the end. A folder's evaluator is known by the hash of its code.
    held_out: Callable[[Any], Score | float] | str | None = None
    keyless_fingerprint: str = ""  # as `fingerprint`, but blind to the keys that the scorer holds
    goal: Any = None  # `data` that the artist can draw, of what the task aims at
    is_own: bool = False  # its scorers are the user's, and not a built-in domain's
    draw: Draw | None = None
    instruction: Instruction = ()  # from which each child's is chosen
    operators: TaskOperators = TaskOperators()
    purpose: str = ""  # Ulmus's own words for the task. Unlike the user's, they may change within a run
    styles: Mapping[str, FileStyle] = field(default_factory=dict)  # how a repository's files are saved

    @property
    def description(self) -> str:
        return "\n".join(filter(None, (self.purpose, self.brief.description)))

    def for_scoring(self) -> "Task":
        """A copy without the operators and pictures, whose functions may be unable to go to a worker."""
        brief = Brief(self.brief.language, minimize=self.brief.minimize)
        return replace(self, brief=brief, draw=None, instruction=(), operators=TaskOperators())
