"""The final figure: the seed and the best, on the same examples, which the search has never seen."""

import contextlib
import math
from collections.abc import Sequence
from statistics import fmean

from ulmus.core.confirmation import Z_95, interval, wilson_interval
from ulmus.core.errors import Spent
from ulmus.core.model import Cost
from ulmus.core.records import Individual
from ulmus.elites.header import HeldOut
from ulmus.pipelines.candidates import candidate_of
from ulmus.pipelines.examples import Example
from ulmus.pipelines.rollout import Rollout
from ulmus.pipelines.rollouts import Rollouts
from ulmus.pipelines.selection import Selection
from ulmus.report.evidence import span
from ulmus.run.spending import Spending

SHARE = 0.25  # of each cap, the most that is kept for it
_BATCH = 32


def to_set_aside(spending: Spending, examples: int, pair: Cost) -> Cost:
    """What to keep of each cap. `pair` is the cost of one example for both the seed and the best."""
    needs = (
        bool(examples) * most + examples * each for most, each in zip(spending.dearest, pair, strict=True)
    )
    wanted = dict(zip(Cost._fields, needs, strict=True))
    return Cost(**{unit: min(wanted[unit], SHARE * cap) for unit, cap in spending.caps.items()})


def check(
    both: tuple[Individual, Individual],
    examples: Sequence[Example],
    pair: Cost,
    rollouts: Rollouts,
    selection: Selection,
    spending: Spending,
) -> HeldOut | None:
    """Score the seed and the best on as many examples as the caps allow. None if that is fewer than two."""
    candidates, done = list(map(candidate_of, both)), list[tuple[Rollout, Rollout]]()
    with contextlib.suppress(Spent):
        while len(done) < len(examples):
            # A batch takes at most half of what is left, since one that a cap cuts short is of no use.
            sizes = (
                size
                for size in range(_BATCH, 1, -1)
                if spending.could_pay(Cost.of_all([spending.dearest, *[pair] * 2 * size]))
            )
            batch = examples[len(done) : len(done) + next(sizes, 1)]
            before, after = (rollouts.run(candidate, batch) for candidate in candidates)
            done += zip(before, after, strict=True)
    if len(done) < 2:
        return None
    old, new = (selection.scores(side) for side in zip(*done, strict=True))
    failures = (sum(one.score is None for one in side) for side in zip(*done, strict=True))
    return HeldOut(
        seed=fmean(old),
        best=fmean(new),
        best_id=both[1].id,
        feedback={
            name: span(_mean_interval(scores), 3).strip(" ()") + f"; it failed on {count:,}" * bool(count)
            for name, scores, count in zip(("seed", "best"), (old, new), failures, strict=True)
        },
        scorer="",
        examples=len(done),
        gain_interval=gain_interval(old, new) if both[1].id else None,
    )


def _mean_interval(scores: Sequence[float]) -> Sequence[float] | None:
    """Wilson's interval where each score is right or wrong, since Student's has no width if all agree."""
    return wilson_interval(fmean(scores), len(scores)) if set(scores) <= {0, 1} else interval(scores)


def gain_interval(old: Sequence[float], new: Sequence[float]) -> list[float] | None:
    """A 95 % interval for the mean of the differences: Bonett and Price's (2012), or else Student's."""
    gains = [after - before for before, after in zip(old, new, strict=True)]
    if not {*old, *new} <= {0, 1}:
        return interval(gains)
    won, lost = ((gains.count(side) + 1) / (len(gains) + 2) for side in (1, -1))
    reach = Z_95 * math.sqrt((won + lost - (won - lost) ** 2) / (len(gains) + 2))
    return [max(-1.0, won - lost - reach), min(1.0, won - lost + reach)]
