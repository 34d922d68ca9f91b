"""Scoring the first seed and the best by the task's other scorer, and keeping money for that."""

from ulmus.core.model import Cost
from ulmus.elites.header import HeldOut
from ulmus.run.jobs import Jobs, Waits
from ulmus.run.log import Log
from ulmus.run.spending import Spending

_GROWTH = 2  # the best's score may cost this many times the seed's


def is_stale(scores: HeldOut | None, log: Log, scorer: str) -> bool:
    best = log.best()
    return best is not None and (scores is None or (scores.best_id, scores.scorer) != (best.id, scorer))


def check(log: Log, jobs: Jobs, scorer: str) -> Waits[HeldOut]:
    best = log.best()
    assert best is not None
    before, after = yield from jobs.held_out([log.individual(0), best], scorer)
    feedback = {"seed": before.feedback, "best": after.feedback}
    return HeldOut(
        seed=before.fitness,
        best=after.fitness,
        best_id=best.id,
        feedback=feedback,
        scorer=scorer,
        unverified=after.unverified,
    )


def price(log: Log, jobs: Jobs, spending: Spending, scorer: str) -> Waits[dict[str, float]]:
    """How much of each cap to keep for the best's score. The seed's is made now, and shows that."""
    before = spending.spent
    yield from jobs.held_out([log.individual(0)], scorer)
    sizes = zip(Cost._fields, before, spending.spent, spending.dearest, strict=True)
    return {unit: _GROWTH * (now - then) + dearest for unit, then, now, dearest in sizes}
