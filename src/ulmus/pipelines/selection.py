"""Scoring candidates on the selection examples: the seed, the best, and a child for as long as it may win."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from ulmus.core.errors import UsageError
from ulmus.core.model import Cost
from ulmus.core.records import Evaluation, Individual, Status
from ulmus.pipelines.candidates import Candidate, candidate_of, texts_of
from ulmus.pipelines.examples import Example
from ulmus.pipelines.population import Population
from ulmus.pipelines.rollout import Rollout
from ulmus.pipelines.rollouts import Rollouts
from ulmus.pipelines.screening import Screen
from ulmus.pipelines.sizes import Size
from ulmus.pipelines.slots import Slots

_FIRST, _GROWTH = 16, 2  # examples for the seed, and how many more each job brings
_FEWEST, _USUAL_CALLS = 6, 2  # a pipeline with more calls than that for an example gets fewer, down to this
_ROOM = 3  # examples that the best gets wrong, without which a gain cannot be seen
_STRETCH = 4  # times the usual number of examples, which is the most that is used to find those


class BestScores(NamedTuple):
    """The best's scores on the examples that are in use, and the mean cost of one."""

    scores: Sequence[float]
    cost: Cost

    @property
    def mean(self) -> float:
        return fmean(self.scores)


class Selection:
    """Only the first examples are in use. They grow with the run, so that the best does not fit a few.

    `calls` is how many one example takes. `failure_score` is that of an example on which a candidate fails.
    """

    def __init__(
        self,
        rollouts: Rollouts,
        examples: Sequence[Example],
        slots: Mapping[str, Slots],
        calls: float,
        failure_score: float | None,
    ) -> None:
        self.seed_cost = Cost()  # of one example
        self._rollouts, self._examples, self._slots = rollouts, examples, slots
        self._scale = min(1.0, _USUAL_CALLS / max(1, calls))
        self._given, self._failure_score = failure_score, failure_score or 0.0
        self._lowest, self._has_failed = math.inf, False  # of all the examples that have been scored
        self._of_best: tuple[int, list[Rollout]] = -1, []

    def count(self, job: int) -> int:
        """How many examples that job uses, unless the best gets nearly all of them right."""
        first = max(_FEWEST, _FIRST * self._scale)
        return min(len(self._examples), round(first + _GROWTH * job * math.sqrt(self._scale)))

    def of_seed(self, seed: Candidate) -> Evaluation:
        rollouts = self._rollouts.run(seed, self._examples[: self.count(0)])
        scores = [one.score for one in rollouts if one.score is not None]
        if self._given is None and (low := min(scores, default=0)) < 0:
            self._failure_score = low - max(-low, max(scores) - low)
        self.seed_cost = _mean_cost(rollouts)
        return self._evaluation(seed, rollouts, None)

    def of_best(self, best: Individual, job: int, at_least: int, target: float | None) -> BestScores:
        """Bring the best up to the job's examples. A mean that reaches the target is checked on all."""
        known = self._of_best[1] if self._of_best[0] == best.id else []
        self._of_best, count = (best.id, known), max(at_least, self.count(job))
        most = min(len(self._examples), _STRETCH * self.count(job))
        while True:
            known += self._rollouts.run(candidate_of(best), self._examples[len(known) : count])
            scores = self.scores(known[:count])
            if target is not None and fmean(scores) >= target and count < len(self._examples):
                count *= 2
            elif count < most and max(scores) <= 1 and sum(score < 1 for score in scores) < _ROOM:
                count = min(most, 2 * count)
            else:
                return BestScores(scores, _mean_cost(known[:count]))

    def of_child(
        self,
        child: Candidate,
        parent: Individual,
        population: Population,
        best: Sequence[float],
        *,
        screened: bool,
    ) -> Evaluation:
        """Score a child on the examples that the best has. If it is `screened`, it may be dropped early."""
        screen, texts = Screen(best, population.panel()), texts_of(child, self._slots)
        rollouts: dict[int, Rollout] = {}
        for batch in screen.batches():
            rollouts |= zip(
                batch, self._rollouts.run(child, [self._examples[at] for at in batch]), strict=True
            )
            scores = dict(zip(rollouts, self.scores(list(rollouts.values())), strict=True))
            if screened and len(scores) < len(best):
                size = Size.measured(texts, [one.price for one in rollouts.values()])
                bar, is_cheaper = (
                    population.bar(child, size, parent, best),
                    size.undercuts(Size.of(population.best)),
                )
                if not screen.may_pass(scores, bar, needs_a_gain=not is_cheaper):
                    return _dropped(list(rollouts.values()), scores, best)
        return self._evaluation(child, [rollouts[at] for at in range(len(best))], population.seed)

    def scores(self, rollouts: Sequence[Rollout]) -> list[float]:
        """Raises `UsageError` if a failure would count for more than a real score, by default."""
        real = [one.score for one in rollouts if one.score is not None]
        self._lowest, self._has_failed = (
            min([self._lowest, *real]),
            self._has_failed or len(real) < len(rollouts),
        )
        if self._given is None and self._has_failed and self._lowest < self._failure_score:
            raise UsageError(
                f"An example scored {self._lowest:.4g}, and a failed one counts as {self._failure_score:g}. "
                "Give a `failure_score` below every real score, then run again: finished work is saved."
            )
        return [self._failure_score if one.score is None else one.score for one in rollouts]

    def _evaluation(
        self, candidate: Candidate, rollouts: Sequence[Rollout], seed: Individual | None
    ) -> Evaluation:
        size = Size.measured(texts_of(candidate, self._slots), [one.price for one in rollouts])
        scores = self.scores(rollouts)
        return Evaluation(
            status=Status.OK,
            fitness=fmean(scores),
            measures=size.measures(Size.of(seed) if seed else size),
            feedback=f"Its first score was on {len(scores):,} selection examples.{_failures(rollouts)}",
            data={"size": size, "range": (min(scores), max(scores))},
            cases=tuple(scores),
        )


def _mean_cost(rollouts: Sequence[Rollout]) -> Cost:
    """A rollout whose calls are not seen counts as one."""
    costs = (one.cost._replace(calls=one.cost.calls + (not one.price.calls)) for one in rollouts)
    return Cost(*map(fmean, zip(*costs, strict=True)))


def _failures(rollouts: Sequence[Rollout]) -> str:
    failed = [one for one in rollouts if one.score is None]
    return f" It failed on {len(failed):,} of them, such as: {failed[0].feedback}" if failed else ""


def _dropped(rollouts: Sequence[Rollout], scores: Mapping[int, float], best: Sequence[float]) -> Evaluation:
    ours, theirs = fmean(scores.values()), fmean(best[at] for at in scores)
    said = f"it scored {ours:.3g} on {len(scores)} of {len(best):,} examples, and the best {theirs:.3g}."
    said += " A tie is not enough to go on." * (ours == theirs)
    data = {"range": (min(scores.values()), max(scores.values()))}
    return Evaluation(status=Status.SCREENED, feedback=said + _failures(rollouts), data=data)
