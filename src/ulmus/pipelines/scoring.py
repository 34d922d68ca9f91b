"""Scoring candidates on the selection examples: the seed, the best, and a child for as long as it may win."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.model import Cost
from ulmus.core.records import Evaluation, Individual, Status
from ulmus.core.scripts import what_was_raised
from ulmus.elites.header import Header
from ulmus.pipelines.candidates import Candidate, candidate_of, texts_of
from ulmus.pipelines.examples import Example
from ulmus.pipelines.pipeline import Pipeline
from ulmus.pipelines.population import Population
from ulmus.pipelines.rollouts import Rollout, Rollouts
from ulmus.pipelines.screening import Screen
from ulmus.pipelines.sizes import Size
from ulmus.run.session import Session

_FIRST, _GROWTH = 16, 2  # selection examples for the seed, and how many more each job brings
_TRIAL = 4  # examples, on one of which the seed has to run
_ROOM = 3  # examples that the best gets wrong, without which a gain cannot be seen


class Standard(NamedTuple):
    """The best's scores on the examples that are in use, and the mean cost of one."""

    scores: Sequence[float]
    cost: Cost

    @property
    def is_perfect(self) -> bool:
        return all(score == 1 for score in self.scores)


class Scoring:
    """Only the first examples are in use. They grow with the run, so that the best does not fit a few."""

    def __init__(
        self, session: Session[Header], pipeline: Pipeline, rollouts: Rollouts, examples: Sequence[Example]
    ) -> None:
        self.floor = 0.0  # the score of an example on which a candidate fails
        self.seed_cost = Cost()  # of one example
        self._session, self._pipeline, self._rollouts, self._examples = session, pipeline, rollouts, examples
        self._of_best: tuple[int, list[tuple[float, Cost]]] = -1, []

    def of_seed(self, seed: Candidate) -> Evaluation:
        """Score the seed, or find its scores in the log. Raises `UlmusError` if the setup is broken."""
        self._find_a_sound_pair(seed)
        rollouts = self._rollouts.run(seed, self._examples[:_FIRST])
        scores = [one.score for one in rollouts if one.score is not None]
        if (low := min(scores, default=0)) < 0:
            self.floor = low - (max(scores) - low or -low)
        self.seed_cost = _mean([one.cost for one in rollouts])
        return self._evaluation(seed, rollouts, None)

    def scores(self, rollouts: Sequence[Rollout]) -> list[float]:
        return [self.floor if one.score is None else one.score for one in rollouts]

    def standard(self, best: Individual, job: int, at_least: int) -> Standard:
        """Bring the best up to the job's examples. They double while it gets nearly all right."""
        known = self._of_best[1] if self._of_best[0] == best.id else []
        self._of_best, count = (best.id, known), max(at_least, _FIRST + _GROWTH * job)
        while True:
            more = self._rollouts.run(candidate_of(best), self._examples[len(known) : count])
            known += zip(self.scores(more), (one.cost for one in more), strict=True)
            scores, costs = zip(*known[:count], strict=True)
            if count >= len(self._examples) or not self._lacks_room(scores):
                return Standard(scores, _mean(costs))
            count *= 2

    def of_child(
        self,
        child: Candidate,
        parent: Individual,
        population: Population,
        best: Sequence[float],
        *,
        whole: bool,
    ) -> Evaluation:
        """Screen a child beside the best's scores. With `whole`, it gets all the examples."""
        screen, texts = Screen(best, population.panel()), texts_of(child, self._pipeline.slots)
        rollouts: dict[int, Rollout] = {}
        for batch in screen.batches():
            rollouts |= zip(
                batch, self._rollouts.run(child, [self._examples[at] for at in batch]), strict=True
            )
            scores = dict(zip(rollouts, self.scores(list(rollouts.values())), strict=True))
            size = Size.measured(texts, [one.price for one in rollouts.values()])
            bar = population.bar(child, size, parent, best)
            needs_a_gain = not size.undercuts(Size.of(population.best))
            if (
                len(scores) < len(best)
                and not whole
                and not screen.may_pass(scores, bar, needs_a_gain=needs_a_gain)
            ):
                return _screened(rollouts, scores, best)
        return self._evaluation(child, [rollouts[at] for at in range(len(best))], population.seed)

    def _lacks_room(self, scores: Sequence[float]) -> bool:
        """Only scores from 0 to 1 have a known top."""
        target = self._session.header.settings.target
        is_there = target is not None and fmean(scores) >= target  # which has to hold on all the examples
        return is_there or (max(scores) <= 1 and sum(score < 1 for score in scores) < _ROOM)

    def _evaluation(
        self, candidate: Candidate, rollouts: Sequence[Rollout], seed: Individual | None
    ) -> Evaluation:
        size = Size.measured(texts_of(candidate, self._pipeline.slots), [one.price for one in rollouts])
        scores, data = self.scores(rollouts), dict[str, Any](size=size)
        return Evaluation(
            status=Status.OK,
            fitness=fmean(scores),
            measures=size.measures(Size.of(seed) if seed else size),
            feedback=f"The mean of {len(scores):,} selection examples.{_failures(rollouts)}",
            data=data,
            cases=tuple(scores),
        )

    def _check_the_models(self, seed: Candidate, trial: Sequence[Example]) -> None:
        """A fingerprint does not show the model that a library's object asks, so a resumed run looks."""
        logged = ((one, self._rollouts.logged(seed, one)) for one in trial)
        example, before = next(
            ((one, found) for one, found in logged if found and found.setups), (None, None)
        )
        if example and before and (now := self._rollouts.repeat(seed, example).setups) != before.setups:
            raise UsageError(
                f"The pipeline now asks {'; '.join(now) or 'no model'}, and the run in "
                f"{self._session.log.folder} began with {'; '.join(before.setups)}. Undo that to resume, or "
                "give another `out`."
            )

    def _find_a_sound_pair(self, seed: Candidate) -> None:
        """The first example goes alone, to show what a call costs, and that the setup works."""
        trial = self._examples[:_TRIAL]
        self._check_the_models(seed, trial)
        raised = self._rollouts.try_out(seed, trial[:1])
        raised |= self._rollouts.try_out(seed, trial[1:])
        ran = {at: rollout for at, one in enumerate(trial) if (rollout := self._rollouts.logged(seed, one))}
        if not ran:
            error = raised[0].error
            raise UlmusError(
                f"With the first prompts, the pipeline fails on each of {len(trial)} examples: it "
                f"{what_was_raised(error)}. If a poor reply causes that, catch it and return a low score "
                "with feedback, or raise ulmus.CandidateError."
            ) from error
        self._rollouts.sound = seed, trial[min(ran)]
        settings = self._session.header.settings
        if not any(one.cost.tokens for one in ran.values()):
            unseen = "No model call was seen in the pipeline, so each example counts as one call"
            if settings.budget_dollars is not None or settings.budget_tokens is not None:
                raise UsageError(f"{unseen} of no known cost. Give `budget_calls` as the cap, or use `ask`.")
            self._session.pool.warn(f"{unseen}.")


def _mean(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(fmean, zip(*costs, strict=True)))


def _failures(rollouts: Sequence[Rollout]) -> str:
    failed = [one for one in rollouts if one.score is None]
    return f" It failed on {len(failed):,} of them, such as: {failed[0].feedback}" if failed else ""


def _screened(
    rollouts: Mapping[int, Rollout], scores: Mapping[int, float], best: Sequence[float]
) -> Evaluation:
    ours, theirs = fmean(scores.values()), fmean(best[at] for at in scores)
    said = f"it scored {ours:.3g} on {len(scores)} of {len(best):,} examples, and the best {theirs:.3g}."
    return Evaluation(status=Status.SCREENED, feedback=said + _failures(list(rollouts.values())), data={})
