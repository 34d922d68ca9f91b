"""What a run has learnt about its best by measuring it again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Any

Z_95 = 1.959964  # standard deviations on each side of a normal 95 % interval

_TOLERANCE = 1e-9  # relative. A sum in another order is the same score


@dataclass(frozen=True, kw_only=True)
class Confirmation:
    """The individual that is believed to be the best, and the evidence for that.

    `of_best` and `of_seed` were measured in turn, after the best had been picked, so no luck in the picking
    is in them. Where the score repeats exactly, each is one number.
    """

    best: int  # an id. It is the seed's until a gain is shown
    seed: int  # the id of the best seed, which gains are measured against
    of_best: tuple[float, ...]
    of_seed: tuple[float, ...]
    recent: tuple[float, ...]  # the best's latest measurements, which children are compared with
    evaluations: int = 0  # that the run has spent on measuring again
    refuted: int = 0  # how many children were tested against the seed, and showed no gain
    failures: int = 0  # of the best, when it was measured again
    dropped: str = ""  # an earlier best that failed when a resumed run scored it, and how
    scorer_varies: bool = False  # the task is `noisy`, or the seed's score has varied
    has_varied: bool = False  # some score has varied, the seed's or a child's
    seed_has_failed: bool = False  # when it was measured again
    examples: int = 0  # if the best is a pipeline's, how many selection examples its one score is the mean of

    @property
    def fitness(self) -> float:
        return fmean(self.of_best)

    @property
    def seed_fitness(self) -> float:
        return fmean(self.of_seed)

    @property
    def varies(self) -> bool:
        return len(self.of_best) > 1

    def summary(self, *, minimize: bool) -> dict[str, Any]:
        """The evidence as JSON. A gain is positive, whether fitness is maximised or minimised."""
        sign = -1 if minimize else 1
        gains = [sign * (new - old) for new, old in zip(self.of_best, self.of_seed, strict=True)]
        is_shown = self.best != self.seed
        return {
            "varies": self.varies,
            "measurements": len(self.of_best) if self.varies else 2,
            "interval": interval(self.of_best),
            "seed_id": self.seed,
            "seed_interval": interval(self.of_seed),
            "gain": fmean(gains) if is_shown else None,
            "gain_interval": interval(gains) if is_shown else None,
            "failures": self.failures,
            "dropped": self.dropped,
            "evaluations": self.evaluations,
            **({"examples": self.examples} if self.examples else {}),
        }


def agree(scores: Sequence[float]) -> bool:
    return math.isclose(min(scores), max(scores), rel_tol=_TOLERANCE)


def spread(scores: Sequence[float]) -> float:
    """The standard deviation of the scores, or zero if they agree."""
    if agree(scores):
        return 0.0
    return math.dist(scores, [fmean(scores)] * len(scores)) / math.sqrt(len(scores) - 1)


def interval(values: Sequence[float]) -> list[float] | None:
    """Student's 95 % interval for the mean of the values, if there are several."""
    if len(values) < 2:
        return None
    reach = critical_t(len(values) - 1, 0.025) * spread(values) / math.sqrt(len(values))
    return [fmean(values) - reach, fmean(values) + reach]


def wilson_interval(share: float, observations: int) -> tuple[float, float]:
    """Wilson's 95 % interval for a share, from so many independent observations."""
    weight = Z_95**2 / observations
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * (share * (1 - share) + weight / 4)) / (1 + weight)
    return 0.0 if share == 0 else centre - half, 1.0 if share == 1 else centre + half


@cache
def critical_t(freedom: int, chance: float) -> float:
    """The value that Student's t exceeds with that chance, which is below a half.

    With t = sqrt(freedom) tan(angle), the angle's density is proportional to cos(angle) ** (freedom - 1).
    """

    def area(angle: float) -> float:
        """The area under that curve from 0, by the reduction formula for powers of the cosine."""
        sine, cosine = math.sin(angle), math.cos(angle)
        total = angle if freedom % 2 else sine
        for power in range(3 - freedom % 2, freedom, 2):
            total = (cosine ** (power - 1) * sine + (power - 1) * total) / power
        return total

    low, high, sought = 0.0, math.pi / 2, (1 - 2 * chance) * area(math.pi / 2)
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if area(middle) < sought else (low, middle)
    return math.sqrt(freedom) * math.tan(middle)
