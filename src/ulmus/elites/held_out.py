"""Scoring the best seed and the best by the task's held-out scorer, and keeping money for that."""

from dataclasses import replace

from ulmus.core.model import Cost
from ulmus.core.records import Individual
from ulmus.core.seeding import digest
from ulmus.elites.evolution import Evolution
from ulmus.elites.found import best_seed
from ulmus.elites.header import HeldOut
from ulmus.elites.patches import Patch
from ulmus.run.jobs import Waits

_GROWTH = 2  # the best's score may cost this many times the seed's


def is_due(run: Evolution) -> bool:
    """Whether the task has a held-out scorer whose present version has not scored the present best."""
    if not run.task.held_out or not (best := run.log.best()):
        return False
    scores = run.header.held_out
    wanted = best.id, _seed(run).id, _fingerprint(run)
    return scores is None or (scores.best_id, scores.seed_id, scores.scorer) != wanted


def check(run: Evolution) -> Waits[None]:
    best, scorer = run.log.best(), _fingerprint(run)
    assert best is not None
    patch = Patch.of(run.log, run.header, best)  # once it is pruned, that is what the user gets
    handed_over = replace(best, genome=patch.genome) if patch else best
    before, after = yield from run.jobs.held_out([seed := _seed(run), handed_over], scorer)
    scores = HeldOut(
        seed=before.fitness,
        best=after.fitness,
        best_id=best.id,
        seed_id=seed.id,
        feedback={"seed": before.feedback, "best": after.feedback},
        scorer=scorer,
        unverified=after.unverified,
    )
    run.session.save(held_out=scores)


def price(run: Evolution) -> Waits[dict[str, float]]:
    """How much of each cap to keep for the best's score, judging by the seed's, which is made now."""
    spending = run.session.spending
    before = spending.spent
    yield from run.jobs.held_out([_seed(run)], _fingerprint(run))
    sizes = zip(Cost._fields, before, spending.spent, spending.dearest, strict=True)
    return {unit: _GROWTH * (now - then) + dearest for unit, then, now, dearest in sizes}


def _seed(run: Evolution) -> Individual:
    return run.log.individual(best_seed(run.log, len(run.log))[0])


def _fingerprint(run: Evolution) -> str:
    """The fingerprint of the held-out scorer, including those of its files that have changed."""
    changed = run.inputs.held_out_hashes() if run.inputs else []
    return digest(run.held_out_code, changed) if changed else run.held_out_code
