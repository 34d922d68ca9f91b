"""Forecasting a child's mean score from a few examples, so that a loser is dropped early.

The model is that of item response theory, made linear. Good earlier candidates give each example an
expected score and a variance. A child scores the expected value, plus its ability times that variance, plus
noise. So an example that all of them get right, or all wrong, says little and comes last.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist, fmean

_PRIOR = 1.0  # candidates' worth of belief that an example is like any other
_ABILITY = 2.0  # its standard deviation before any evidence, for scores that span 1
_LEAST_VARIANCE = 0.1  # of that span, squared. Candidates that all score alike say nothing of the next
_FIRST = 6  # examples, before the first decision
_SAME = 12  # examples, on which a child gets the one score that the best always gets, before it is dropped
_ODDS = 0.05, 0.2  # the chance below which a child is dropped: with no example left, and with all of them


class Screen:
    """`best` has the best's score on each example. The `others` may have fewer, from the first on."""

    def __init__(self, best: Sequence[float], others: Sequence[Sequence[float]]) -> None:
        self._best = best
        self._columns = [
            [score, *(other[at] for other in others if at < len(other))] for at, score in enumerate(best)
        ]
        self._all = [score for column in self._columns for score in column]
        self._mean = fmean(self._all)
        self._expected = [(sum(one) + _PRIOR * self._mean) / (len(one) + _PRIOR) for one in self._columns]

    def batches(self) -> Iterator[list[int]]:
        """The examples, in growing batches. Those where the best is weak and is strong come in turn."""
        variances, middle = self._variances(self._span(())), fmean(self._best)
        ranked = sorted(range(len(self._best)), key=lambda at: -round(variances[at], 12))
        weak, strong = ([at for at in ranked if (self._best[at] < middle) == side] for side in (True, False))
        order = [at for pair in itertools.zip_longest(weak, strong) for at in pair if at is not None]
        done = 0
        while done < len(order):
            yield order[done : (done := done + max(_FIRST, done // 2))]

    def chance(self, scores: Mapping[int, float], bar: float) -> float:
        """The chance that the child's mean over all the examples is above the bar, given some of them."""
        span = self._span(list(scores.values()))
        variances, rest = self._variances(span), [at for at in range(len(self._best)) if at not in scores]
        precision = (span / _ABILITY) ** 2 + sum(variances[at] for at in scores)
        ability = sum(score - self._expected[at] for at, score in scores.items()) / precision
        ahead = sum(variances[at] for at in rest)
        total = sum(scores.values()) + sum(self._expected[at] for at in rest) + ability * ahead
        return 1 - NormalDist(total, math.sqrt(ahead + ahead**2 / precision)).cdf(bar * len(self._best))

    def may_pass(self, scores: Mapping[int, float], bar: float, *, needs_a_gain: bool) -> bool:
        """Whether more examples are worth their calls. The more are left, the better a chance that takes."""
        if needs_a_gain and len(scores) >= _SAME and len({*scores.values(), *self._best}) == 1:
            return False
        left = 1 - len(scores) / len(self._best)
        return self.chance(scores, bar) >= _ODDS[0] + left * (_ODDS[1] - _ODDS[0])

    def _span(self, more: Sequence[float]) -> float:
        scores = [*self._all, *more]
        return max(scores) - min(scores) or abs(self._mean) or 1.0

    def _variances(self, span: float) -> list[float]:
        usual = max(_LEAST_VARIANCE * span**2, fmean((score - self._mean) ** 2 for score in self._all))
        return [
            (sum((score - mean) ** 2 for score in column) + _PRIOR * (usual + (self._mean - mean) ** 2))
            / (len(column) + _PRIOR)
            for column, mean in zip(self._columns, self._expected, strict=True)
        ]
