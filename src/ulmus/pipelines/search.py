"""The search for prompts, as an `Algorithm` of the lifecycle. It makes and screens one child at a time."""

import math
from dataclasses import replace
from statistics import fmean

from ulmus.core import secrets
from ulmus.core.commands import PERSON
from ulmus.core.confirmation import agree
from ulmus.core.errors import Announce, CandidateError, Spent, failed
from ulmus.core.model import Cost
from ulmus.core.records import Evaluation, Individual, Progress, Status, out_of
from ulmus.elites.header import Header
from ulmus.elites.steering import ElitesCommands
from ulmus.operators.variation import Arm
from ulmus.pipelines import held_out
from ulmus.pipelines.attempts import Attempts
from ulmus.pipelines.breeder import Breeder, Child
from ulmus.pipelines.candidates import Candidate, Component, genome_of
from ulmus.pipelines.examples import Split
from ulmus.pipelines.ledger import Ledger
from ulmus.pipelines.operators import EXAMPLES, arms_for
from ulmus.pipelines.pipeline import Pipeline
from ulmus.pipelines.population import MERGE
from ulmus.pipelines.rollouts import Rollouts
from ulmus.pipelines.selection import BestScores, Selection
from ulmus.pipelines.setup_check import check_setup
from ulmus.pipelines.sizes import Size
from ulmus.pipelines.stopping import Stopping
from ulmus.pipelines.tracing.calls import Calls
from ulmus.report.progress import Display
from ulmus.run.blocking import BlockingCaller
from ulmus.run.lifecycle import Watch
from ulmus.run.session import Session
from ulmus.tasks.inputs import Inputs

_CHEAPER = 0.9  # of the best's price, below which an equal score takes its place
_FEW_CHILDREN = 5  # for which a cap has room, below which the user is warned


class PromptSearch:
    def __init__(
        self,
        session: Session[Header],
        pipeline: Pipeline,
        split: Split,
        caller: BlockingCaller,
        inputs: Inputs,
    ) -> None:
        self.session, self._log, self._pipeline, self._split = session, session.log, pipeline, split
        self._caller, self.calls = caller, Calls(caller, session.pool, session.header.settings)
        self._attempts = Attempts(session, pipeline, self.calls, inputs)
        self._steering = ElitesCommands(session, 1, None, driven=False)
        self.commands = self._steering.queue
        self._stopping = Stopping(len(split.selection))
        self._pair = Cost()  # what one example costs, for the seed and the best together
        self._has_begun = False

    @property
    def done(self) -> int:
        return max(0, self.next_id - 1)

    @property
    def next_id(self) -> int:
        return len(self._log)

    def is_complete(self) -> bool:
        return False  # whatever is in the log costs nothing to go through again

    def has_work(self) -> bool:
        return self._steering.has_work() and (self._is_commanded or not self._stopping.reason)

    def work(self, watch: Watch, display: Display) -> str | None:
        self.calls.task_model.announce = display.announce
        try:
            if not self._has_begun:
                self._begin(display.announce)
            return self._make_children(watch)
        except Spent:
            return self.session.spending.cap_reached or "budget_time"

    def conclude(self, announce: Announce) -> str:
        if not self._has_begun:
            return ""
        spending, population, scores = self.session.spending, self._ledger.population, None
        spending.set_aside, self._attempts.deadline = Cost(), self._time_cap
        if examples := self._split.held_out:
            announce("Scoring the seed and the best on the examples that were held out")
            both = population.seed, population.best
            scores = held_out.check(both, examples, self._pair, self._rollouts, self._selection, spending)
        self._ledger.conclude(scores)
        self.session.save(early_end=secrets.masked(self._stopping.reason))
        if examples and not scores:
            lack = "There is no held-out score: that takes two examples, within the caps."
            return f"{self._stopping.reason} {lack}"
        return self._stopping.reason

    def describe(self, progress: Progress | None) -> tuple[float, str]:
        settings, calls = self.session.header.settings, self.session.spending.counted.calls
        now, budget = progress or self._log.progress(self.next_id - 1), settings.limit
        return now.evaluated / budget if budget else 0.0, (
            f"calls {calls:.0f}{out_of(settings.budget_calls, '/')}  children {now.evaluated}"
            f"{out_of(budget, '/')}  best {'-' if now.best is None else format(now.best, '.4g')}  "
        )

    @property
    def _is_commanded(self) -> bool:
        return self.next_id in self.commands.steering.commanded

    @property
    def _time_cap(self) -> float:
        return math.inf if (cap := self.session.header.settings.budget_time) is None else cap

    def _begin(self, announce: Announce) -> None:
        """Load the writers, check the setup, and score the seed. Its rollouts may be in the log."""
        session, settings, pipeline = self.session, self.session.header.settings, self._pipeline
        needs_a_writer = set(settings.operator) != {EXAMPLES}
        writers = session.pool.load(settings.model, settings, announce) if needs_a_writer else []
        session.pool.check_keys()
        if settings.budget_dollars is not None:
            session.pool.check_prices(insist=True)
        session.save(arms=(*arms_for(writers, settings.operator), Arm(MERGE, weight=0, parents=2)))
        self._ledger, self._attempts.deadline = Ledger(session), self._time_cap
        seed = {name: Component(text) for name, text in pipeline.seed.items()}
        example, rollout = check_setup(session, pipeline, self._attempts, seed, self._split.selection)
        self._rollouts = Rollouts(session, self._attempts, control=(seed, example))
        self._selection = Selection(
            self._rollouts,
            self._split.selection,
            pipeline.slots,
            rollout.cost.calls,
            session.header.options["failure_score"],
        )
        evaluation = self._selection.of_seed(seed)
        if not self.next_id:
            announce(f"The seed scores {evaluation.fitness:.4g}. {evaluation.feedback}")
            self._ledger.commit(self._individual(Child((), "seed", seed), evaluation), ())
            self._warn_of_a_small_cap()
        self._pair = Cost.of_all([self._selection.seed_cost] * 2)
        self._breeder = Breeder(
            session.header,
            pipeline,
            self._split.reflection,
            self._rollouts,
            self._ledger.population,
            self.commands.steering,
            self._caller,
            {model.name: model for _, model in writers},
        )
        self._has_begun = True

    def _warn_of_a_small_cap(self) -> None:
        count, each = self._selection.count(0), self._selection.seed_cost
        if count > 1 and not self.session.spending.could_pay(Cost.of_all([each] * count * _FEW_CHILDREN)):
            self.session.pool.warn(
                "The cap leaves room for only a few children. A higher one continues the run."
            )

    def _make_children(self, watch: Watch) -> str | None:
        settings, population = self.session.header.settings, self._ledger.population
        while True:
            self.commands.listen()
            self._keep_room_for_the_final_figure()
            best = self._selection.of_best(
                population.best, self.next_id, self._ledger.examples_in_use, settings.target
            )
            self._ledger.confirm(population.best, best.scores)
            self._pair = Cost.of_all([self._selection.seed_cost, best.cost])
            self._keep_room_for_the_final_figure()
            self._stopping.consider(population, best)
            if settings.target is not None and best.mean >= settings.target and not self._is_commanded:
                return None if self.session.header.ended_by else "target"
            if not self.has_work():
                return None
            if self.session.age() > self._attempts.deadline:
                return "budget_time"
            child = self._scored(self._breeder.child(self.next_id, best.scores), best)
            watch([child], self._ledger.commit(child, best.scores))
            self._stopping.note(child, population, best)

    def _keep_room_for_the_final_figure(self) -> None:
        spending, examples = self.session.spending, len(self._split.held_out)
        spending.set_aside = held_out.to_set_aside(spending, examples, self._pair)
        seconds = examples * self._pair.calls * self.session.age() / max(1, spending.counted.calls)
        self._attempts.deadline = self._time_cap - min(seconds, held_out.SHARE * self._time_cap)

    def _scored(self, child: Child, best: BestScores) -> Individual:
        """A child is the new best if it scores higher on the same examples, or as high and is cheaper."""
        population, [parent, *_] = self._ledger.population, child.parents
        try:
            candidate = self._checked(child.outcome)
        except CandidateError as error:
            return self._individual(child, Evaluation(status=error.status, feedback=str(error), data={}))
        screened = child.operator != PERSON
        one = self._individual(
            child, self._selection.of_child(candidate, parent, population, best.scores, screened=screened)
        )
        if not one.ok:
            return one
        mean, start = fmean(one.cases), population.likely_mean(parent, best.scores)
        is_cheaper = Size.of(one).times(Size.of(population.best)) < _CHEAPER
        is_best = is_cheaper if agree([mean, best.mean]) else mean > best.mean
        return replace(
            one, confirmed=is_best, data=one.data | {"gained": mean > start and not agree([mean, start])}
        )

    def _checked(self, outcome: Candidate | CandidateError) -> Candidate:
        if isinstance(outcome, CandidateError):
            raise outcome
        genome, most = genome_of(outcome, self._pipeline.slots), self.session.header.settings.max_length
        if len(genome) > most:
            raise failed(f"it has {len(genome):,} characters, and max_length is {most:,}", Status.LIMIT)
        if (first := self._log.original(genome)) is not None:
            raise failed(f"the same as individual {first}", Status.DUPLICATE)
        return outcome

    def _individual(self, child: Child, evaluation: Evaluation) -> Individual:
        candidate = None if isinstance(child.outcome, CandidateError) else child.outcome
        data = {"components": candidate, "calls": self.session.spending.counted.calls, **child.data}
        return Individual(
            **vars(replace(evaluation, data=data | evaluation.data)),
            id=self.next_id,
            genome=genome_of(candidate, self._pipeline.slots) if candidate else "",
            parents=tuple(parent.id for parent in child.parents),
            operator=child.operator,
            model=child.model,
            idea=child.idea,
            instruction=child.instruction,
            dollars=child.dollars,
        )
