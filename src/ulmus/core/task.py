"""What a domain tells the rest of Ulmus: seeds, a scorer, and how to describe and draw a genome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any, Protocol

from ulmus.core.records import Individual, Measure, Score

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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


class Artist(Protocol):
    """Pictures of an individual, made from its stored `data`. No genome is run."""

    def draw(self, data: Any, axes: "Axes") -> None: ...

    def animate(self, data: Any) -> str:
        """An SVG document."""


@dataclass(frozen=True)
class Task:
    seeds: Sequence[str]
    score: Callable[[Any], Score | float] | None  # given a Program or a text; None if scores are told
    fingerprint: str  # changes when the scorer does
    brief: Brief = Brief()
    prelude: str = ""  # source that runs in the sandbox before each candidate
    measures: Mapping[str, Measure] = field(default_factory=dict)
    noisy: bool = False
    artist: Artist | None = None
    stages: Sequence[tuple[Callable[[Any], Score | float], float]] = ()  # to pass before `score` is called
    axes: Mapping[str, int] = field(default_factory=dict)  # bins of measures whose ranges follow the seeds
    suffix: str = ".py"  # of a genome's file
