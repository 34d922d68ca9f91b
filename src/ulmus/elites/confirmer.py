"""Measuring a would-be best again before it is believed.

A child that beats the best is scored once more, with another random seed. If nothing varies, that settles it.
Otherwise it has two hurdles. The screen is cheap: it measures the child for as long as that looks better than
the best. The test starts afresh, measures it in turn with the seed, and asks for a significant gain.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

from ulmus.core.confirmation import Confirmation, agree, critical_t, spread
from ulmus.core.records import Evaluation, Individual
from ulmus.run.jobs import Waits

# It is given a name for the occasion, which fixes the random seeds, and the individuals in order.
MeasureAgain = Callable[[str, Sequence[Individual]], Waits[list[Evaluation]]]

_FIRST = 4  # measurements of a seed that varies, before the first child
_RIVAL_SEEDS = 8
_RECENT = 48  # measurements of the best that are kept
_ENOUGH = 32  # of these. Until then, the best is measured beside each child in the screen
_REFRESH = 16  # children for each further one, which follows a drift
_DRIFT = 2  # standard deviations

# The screen is Wald's sequential test, between no gain and a gain of `_SOUGHT` standard deviations.
_SCREEN = 2, 3, 4, 6, 8, 12, 16, 24  # how many measurements a child has at each look
_SOUGHT = 0.9
_CLEAR = 4.0  # the log of the odds at which a child passes
_DOUBT = 0.9  # and minus that at which it is dropped, which rises as the allowance is used up
_ALLOWANCE = 20  # evaluations, times the root of the number of children. It is halved once a gain is shown

# Pairs at each look of the test, and the t below which it is given up.
_TEST = {3: -2.0, 6: -0.8, 12: 0.0, 24: 0.7, 48: 1.6, 72: math.inf}
_CHANCE = 0.006  # of a false claim at one look of the first test. It shrinks with each child that is refuted


class _Failed(Exception):
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation


class Confirmer:
    """Decides which individual is the best, seeing each before its commit. With no `state`, call `begin`."""

    def __init__(
        self,
        state: Confirmation | None,
        measure: MeasureAgain,
        individual: Callable[[int], Individual],
        *,
        minimize: bool,
        noisy: bool,
    ) -> None:
        self._measure, self._sign, self._noisy = measure, -1 if minimize else 1, noisy
        self._spent = state.evaluations if state else 0
        if state:
            self.state, self._best, self._seed = state, individual(state.best), individual(state.seed)

    def begin(self, seeds: Sequence[Individual]) -> Waits[list[Individual]]:
        """Pick the seed that gains are measured against. Gives the seeds as they are to be committed."""
        ranked = sorted((seed for seed in seeds if seed.ok), key=lambda seed: -self._sign * _fitness(seed))
        self._best = self._seed = seed = ranked[0]
        first = (_fitness(seed),)
        self.state = Confirmation(
            best=seed.id, seed=seed.id, of_best=first, of_seed=first, recent=first, evaluations=self._spent
        )
        again = yield from self._of_seed("seed", 1)
        if not self._noisy and again and agree([*first, *again]):
            return list(seeds)
        self._best = self._seed = seed = yield from self._best_of(ranked[:_RIVAL_SEEDS])
        fresh = again if len(ranked) == 1 else []
        fresh += yield from self._of_seed("seed afresh", _FIRST - len(fresh))
        scores = tuple(fresh) or (_fitness(seed),)
        varies = self._noisy or not agree([_fitness(seed), *fresh])
        kept = scores if varies else (_fitness(seed),)
        self._note(best=seed.id, seed=seed.id, of_best=kept, of_seed=kept, recent=kept)
        self._note(scorer_varies=varies, has_varied=True)
        measured = replace(seed, fitness=fmean(scores), measurements=(_fitness(seed), *fresh))
        return [measured if one is seed and varies else one for one in seeds]

    def consider(self, child: Individual) -> Waits[Individual]:
        """Give the child as it is to be committed: with the mean of its measurements, or as a failure."""
        if self.state.varies and child.id % _REFRESH == 0:
            yield from self._refresh(child.id)
        if not child.ok or child.genome == self._best.genome or not self._is_ahead([_fitness(child)]):
            return child
        scores = [_fitness(child)]
        try:
            yield from self._challenge(child, scores)
        except _Failed as failed:
            said = (
                f"it scored {scores[0]:.6g}, but failed when it was run again: {failed.evaluation.feedback}"
            )
            failure = replace(failed.evaluation, feedback=said)
            return replace(child, **vars(failure), measurements=tuple(scores))
        if not agree(scores):
            self._note(has_varied=True)
        if self.state.best == child.id and self.state.has_varied:
            return replace(child, fitness=self.state.fitness, measurements=tuple(scores), confirmed=True)
        return child if agree(scores) else replace(child, fitness=fmean(scores), measurements=tuple(scores))

    def _refresh(self, id: int) -> Waits[None]:
        """Measure the best now, and a few times more if the machine seems to have become faster or slower."""
        recent = self.state.recent
        self._remember((yield from self._again(f"{id} refresh", [self._best])))
        if abs(self.state.recent[-1] - fmean(recent)) > _DRIFT * spread(recent) > 0:
            self._remember((yield from self._again(f"{id} drift", [self._best] * _FIRST)))

    def _challenge(self, child: Individual, scores: list[float]) -> Waits[None]:
        """Adds the child's measurements to `scores`, and makes it the best if it earns that."""
        for total in _SCREEN:
            odds = self._odds(scores)
            if odds <= self._bar(child):
                return
            if odds >= _CLEAR and (self.state.scorer_varies or not agree(scores)):
                break
            mine = [child] * (total - len(scores))
            rival = [self._best] * (self.state.varies and len(self.state.recent) < _ENOUGH)
            results = yield from self._again(f"{child.id} screen {total}", [*rival, *mine])
            self._remember(results[: len(rival)])
            scores += self._passed(results[len(rival) :])
            enough = _FIRST if self.state.has_varied else 2  # coarse scores may agree by chance
            if len(scores) >= enough and agree(scores) and not self.state.scorer_varies:
                if self._is_ahead(scores):
                    self._make_best(child, scores[:1], [self.state.seed_fitness])
                return
        if self._odds(scores) > _CLEAR / 3:
            yield from self._test(child, scores)

    def _test(self, child: Individual, scores: list[float]) -> Waits[None]:
        """Test the child against the seed by a paired t-test. The order ABBA cancels a steady drift."""
        is_first_gain, done = self._best.id == self._seed.id, 0
        chance = _CHANCE / (1 + self.state.refuted) if is_first_gain else _CHANCE
        pairs: list[tuple[float, float]] = []
        for total, hopeless in _TEST.items():
            turns = [child, self._seed, self._seed, child] * total
            turns, done = turns[2 * done : 2 * total], total
            results = yield from self._again(f"{child.id} test {total}", turns)
            mine = [result for one, result in zip(turns, results, strict=True) if one is child]
            seeds = [result for one, result in zip(turns, results, strict=True) if one is not child]
            self._saw_seed(seeds)
            if is_first_gain and self.state.varies:
                self._remember(seeds)
            scores += self._passed(mine)
            pairs += [(_fitness(a), _fitness(b)) for a, b in zip(mine, seeds, strict=True) if a.ok and b.ok]
            if len(pairs) < 3:
                continue
            new, old = zip(*pairs, strict=True)
            gains = [self._sign * (a - b) for a, b in pairs]
            # A few coarse scores may differ alike by chance, so the spread is at least the seed's own.
            noise = max(spread(gains), spread(self.state.of_seed))
            t = _ratio(fmean(gains), noise / math.sqrt(len(gains)))
            if not is_first_gain and not self._is_ahead(scores[1:]):
                return
            if t > critical_t(len(gains) - 1, chance):
                self._make_best(child, new, old)
                return
            if t < hopeless or (t == 0 and not noise):
                break
        self._note(refuted=self.state.refuted + 1)

    def _is_ahead(self, scores: Sequence[float]) -> bool:
        return self._sign * (fmean(scores) - fmean(self.state.recent)) > 0

    def _odds(self, scores: Sequence[float]) -> float:
        """The log of the odds that the scores come from a child with a gain, not from the best's equal."""
        recent = self.state.recent
        mine, its = len(scores) - 1, len(recent) - 1
        pooled = (mine * spread(scores) ** 2 + its * spread(recent) ** 2) / max(1, mine + its)
        lead = self._sign * (fmean(scores) - fmean(recent))
        if not pooled:
            return math.inf if lead > 0 else -math.inf
        weight = 1 / (1 / len(scores) + 1 / len(recent))
        return weight * _SOUGHT * (lead / math.sqrt(pooled) - _SOUGHT / 2)

    def _bar(self, child: Individual) -> float:
        allowance = _ALLOWANCE * math.sqrt(10 + child.id)
        used = self.state.evaluations / (allowance if self._best.id == self._seed.id else allowance / 2)
        return min(_CLEAR, _DOUBT * (used**2 - 1))

    def _best_of(self, seeds: Sequence[Individual]) -> Waits[Individual]:
        """Find the best seed by successive halving. A measurement that fails counts for nothing."""
        scores = {seed.id: [_fitness(seed)] for seed in seeds}
        while len(seeds) > 1:
            turns = [*seeds, *reversed(seeds)] * (_RIVAL_SEEDS // len(seeds) // 2 or 1)
            results = yield from self._again(f"{len(seeds)} seeds", turns)
            for seed, result in zip(turns, results, strict=True):
                scores[seed.id] += [_fitness(result)] if result.ok else []
            ranked = sorted(seeds, key=lambda seed: -self._sign * fmean(scores[seed.id]))
            seeds = ranked[: len(seeds) // 2]
        return seeds[0]

    def _again(self, occasion: str, individuals: Sequence[Individual]) -> Waits[list[Evaluation]]:
        self._note(evaluations=self.state.evaluations + len(individuals))
        return self._measure(occasion, individuals)

    def _of_seed(self, occasion: str, times: int) -> Waits[list[float]]:
        results = yield from self._again(occasion, [self._seed] * times)
        if failures := sum(not result.ok for result in results):
            self._note(seed_has_failed=True, failures=self.state.failures + failures)
        return _scores(results)

    def _saw_seed(self, results: Sequence[Evaluation]) -> None:
        scores = _scores(results)
        if len(scores) < len(results):
            self._note(seed_has_failed=True)
        if not agree([*self.state.of_seed, *scores]):
            self._note(scorer_varies=True)

    def _passed(self, results: Sequence[Evaluation]) -> list[float]:
        """The scores of a child's results. One failure is fatal, or about half if the seed fails too."""
        failures = [result for result in results if not result.ok]
        if len(failures) > (len(results) // 2 + 1 if self.state.seed_has_failed else 0):
            raise _Failed(failures[0])
        return _scores(results)

    def _remember(self, results: Sequence[Evaluation]) -> None:
        """Record new measurements of the best."""
        if not results:
            return
        scores = _scores(results)
        recent = _since_the_last_shift((*self.state.recent, *scores)[-_RECENT:])
        self._note(recent=recent, failures=self.state.failures + len(results) - len(scores))
        if self._best.id == self._seed.id:
            self._saw_seed(results)
            self._note(of_best=recent, of_seed=recent)

    def _make_best(self, child: Individual, new: Sequence[float], old: Sequence[float]) -> None:
        self._best = child
        self._note(best=child.id, of_best=tuple(new), of_seed=tuple(old), recent=tuple(new[-_RECENT:]))
        self._note(failures=0)

    def _note(self, **facts: object) -> None:
        self.state = replace(self.state, **facts)  # type: ignore[arg-type]


def _fitness(evaluation: Evaluation) -> float:
    assert evaluation.fitness is not None
    return evaluation.fitness


def _scores(results: Sequence[Evaluation]) -> list[float]:
    """The fitness of each result that did not fail."""
    return [_fitness(result) for result in results if result.ok]


def _since_the_last_shift(scores: tuple[float, ...]) -> tuple[float, ...]:
    """Drop the older scores, if all the newer ones lie far to one side of them."""
    for cut in range(len(scores) - _FIRST, _FIRST - 1, -1):
        older, newer = scores[:cut], scores[cut:]
        if max(min(newer) - max(older), min(older) - max(newer)) > max(spread(older), spread(newer)):
            return newer
    return scores


def _ratio(difference: float, error: float) -> float:
    return difference / error if error else math.copysign(math.inf, difference) if difference else 0.0
