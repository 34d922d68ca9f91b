"""What a run has found out about its environments, in the words that a model is told."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from ulmus.core.records import Individual
from ulmus.llm_poet import reproduction
from ulmus.llm_poet.pairs import Pair, PoetState
from ulmus.llm_poet.schedule import Schedule

_ADMITTED, _REJECTED = 10, 14  # the latest of each, so that a prompt does not grow with the run
MOST_VERDICTS = _ADMITTED + _REJECTED

# Each child is asked for one of these, or a strong model would give siblings the same change.
CHANGES = (
    "Bring in a challenge that it has little or none of.",
    "Take one of its challenges a step further.",
    "Swap one of its challenges for one that the agents have not met.",
    "Mix it with a milder form of something that was too hard, or else with something new.",
)


class Finding(StrEnum):
    SOLVED = "solved"
    LEARNING = "being learnt"
    UNSOLVED = "never solved"
    SUITABLE = "of the right difficulty"  # but a sibling was admitted
    TOO_EASY = reproduction.TOO_EASY
    TOO_HARD = reproduction.TOO_HARD
    FAILED = "failed"


@dataclass(frozen=True)
class Verdict:
    environment: Individual
    finding: Finding
    words: str  # the finding, with its scores or its reason

    @property
    def label(self) -> str | None:
        """One of three words for a small model, or None if this environment would teach it nothing."""
        if self.finding == Finding.FAILED:
            return None
        if self.finding == Finding.TOO_EASY or not self.environment.parents:  # a seed is not to be copied
            return Finding.TOO_EASY
        return Finding.TOO_HARD if self.finding in (Finding.TOO_HARD, Finding.UNSOLVED) else LEARNABLE


LEARNABLE = "learnable"


def verdicts(state: PoetState, schedule: Schedule) -> list[Verdict]:
    """The verdicts on the latest admitted environments and the latest rejected ones, the oldest first."""
    admitted = (
        _on_pair(state.environments[id], state.pairs[id], schedule)
        for id in islice(reversed(state.pairs), _ADMITTED)
    )
    rejected = islice((one for one in reversed(state.environments) if not one.ok), _REJECTED)
    return sorted([*admitted, *map(_on_rejected, rejected)], key=lambda verdict: verdict.environment.id)


def listed(heard: Sequence[Verdict], shown: Callable[[Individual], str]) -> str:
    """The verdicts as a chat model is told them."""
    lines = (f"- {named(one.environment)}: {shown(one.environment)} -> {one.words}\n" for one in heard)
    return f"The environments so far, the oldest first:\n{''.join(lines)}\n"


def named(one: Individual) -> str:
    return f"number {one.id}" + (f" (a child of {one.parents[0]})" if one.parents else "")


def aim(schedule: Schedule) -> str:
    """What makes a child learnable and new, for a model that follows instructions."""
    low, high = schedule.criterion
    return (
        "Agents learn these environments by reinforcement learning, and pass their skills on. "
        f"Write one that is learnable and new. It is learnable if today's best agent scores from {low:g} to "
        f"{high:g} there without any training, and could learn to score more than {high:g}, which solves it. "
        "It is new if it needs a skill that the admitted environments do not."
    )


def _on_pair(one: Individual, pair: Pair, schedule: Schedule) -> Verdict:
    if pair.failure:
        return Verdict(one, Finding.FAILED, f"admitted, and then {Finding.FAILED}: {pair.failure}")
    if pair.best == float("-inf"):
        return Verdict(one, Finding.LEARNING, "admitted, and not tried yet")
    unsolved = Finding.LEARNING if pair.retired is None else Finding.UNSOLVED
    finding = Finding.SOLVED if pair.score > schedule.criterion[1] else unsolved
    start = "" if pair.first is None else f"from {pair.first:.3g} "
    return Verdict(one, finding, f"admitted and {finding}: the score went {start}to {pair.score:.3g}")


def _on_rejected(one: Individual) -> Verdict:
    if one.feedback == reproduction.OUTDONE:
        return Verdict(one, Finding.SUITABLE, f"{Finding.SUITABLE}, but less new than another")
    for finding in (Finding.TOO_EASY, Finding.TOO_HARD):
        if one.feedback.startswith(finding):
            return Verdict(one, finding, one.feedback)
    return Verdict(one, Finding.FAILED, f"{Finding.FAILED}: {one.feedback}")
