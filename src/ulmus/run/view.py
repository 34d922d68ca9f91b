"""What a watcher may ask of either kind of run."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from ulmus.core.commands import Command, LoggedCommand
from ulmus.core.records import Individual, Measure, Progress, Spend, Tally
from ulmus.core.task import Artist
from ulmus.report.layout import Layout, View
from ulmus.run.log import Log

CURVE_POINTS = 300

L = TypeVar("L", bound=Log, contravariant=True)


@dataclass(frozen=True, kw_only=True)
class Overview:
    """The state of a run at a glance, as the live page shows it."""

    task: str
    built_in: bool
    unit: str  # the word for its steps: children, or POET's iterations
    step: int
    budget: int | None  # none if only a cap ends the run
    finished: bool
    count: int  # of individuals
    progress: Progress
    spend: Spend
    best: int | None
    ended_by: str | None = None
    early_end: str = ""  # why it finished before its budget was spent
    minimize: bool = False
    digits: int = 5  # that tell the best's score from its seed's and its parent's
    has_map: bool = True  # a pipeline's prompts are not chosen by their niches
    in_repository: bool = False
    measures: Mapping[str, Measure]
    embedded: bool = False
    suffix: str  # of a genome's file
    has_goal: bool = False
    can_instruct: bool
    can_cross: bool
    totals: Mapping[str, float | None] = field(default_factory=dict)  # further totals, by their titles
    evidence: Mapping[str, str] = field(default_factory=dict)  # what supports the best score, by titles


@dataclass(frozen=True)
class Moment:
    """A run as it stood after some step."""

    step: (
        int | None
    )  # none for the latest. POET logs whole rounds, so it may not be the one that was asked for
    count: int  # of individuals
    best: Individual | None
    elites: Mapping[int, Individual]  # by id, with the scores that they had
    solved: Collection[int] = ()  # POET's new environments


class RunView(Protocol[L]):
    """Reads one run for the live page. Each method sees the run as `catch_up` last found it."""

    overview: Overview

    def catch_up(self, log: L, header: str) -> None: ...

    def settings(self, log: L) -> dict[str, Any]: ...

    def task_parts(self, log: L) -> dict[str, set[str]]:
        """Hashes of what decides the scores, by the part's name. Runs agree where they share a hash."""

    def result(self, log: L) -> str:
        """What the run has achieved, in a sentence."""

    def moment(self, log: L, step: int | None) -> Moment:
        """The run after that step, or else the latest."""

    def layout(self, log: L, view: View, step: int | None) -> Layout:
        """The map after that step, or else the latest."""

    def history(self, log: L) -> list[tuple[Progress, Spend]]:
        """The run's totals and spend, at up to about `CURVE_POINTS` moments."""

    def tallies(self, log: L) -> Mapping[tuple[str, str | None], Tally]: ...

    def individuals(self, log: L, start: int, stop: int) -> Iterable[Individual]: ...

    def artist(self, log: L) -> Artist | None: ...

    def large_picture(self, log: L, id: int | None) -> Callable[[], str] | None:
        """A function that makes the SVG of an individual, or with None of the task's goal. It is slow."""

    def check(self, log: L, command: Command) -> None:
        """Raise `UsageError` if the run would refuse the command."""

    def children(self, logged_commands: Sequence[LoggedCommand]) -> dict[str, int]:
        """The id of each command's child where that is known, made yet or not, by the command's name."""
