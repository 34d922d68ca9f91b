"""The search for prompts, as an `Algorithm` of the lifecycle. It makes and screens one child at a time."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from ulmus.core.commands import PERSON
from ulmus.core.confirmation import Confirmation, agree
from ulmus.core.errors import Announce, CandidateError, Spent, UlmusError, failed
from ulmus.core.model import Cost
from ulmus.core.records import Evaluation, Individual, Progress, Status, out_of
from ulmus.elites.best import save_best
from ulmus.elites.header import Header
from ulmus.elites.steering import ElitesCommands
from ulmus.operators.variation import Arm
from ulmus.pipelines import held_out
from ulmus.pipelines.breeder import Birth, Breeder
from ulmus.pipelines.candidates import Candidate, Component, genome_of
from ulmus.pipelines.examples import Split
from ulmus.pipelines.operators import EXAMPLES, arms_for
from ulmus.pipelines.pipeline import Pipeline
from ulmus.pipelines.population import MERGE, Population
from ulmus.pipelines.rollouts import Rollouts
from ulmus.pipelines.scoring import Scoring, Standard
from ulmus.pipelines.sizes import Size
from ulmus.pipelines.tracing.calls import Calls
from ulmus.report.progress import Display
from ulmus.run.blocking import BlockingCaller
from ulmus.run.lifecycle import Watch
from ulmus.run.log import Entry
from ulmus.run.session import Session
from ulmus.tasks.inputs import Inputs

_UNWRITTEN = 8  # replies in a row from a hosted writer with no instruction in them, after which the run stops
_UNSCORED = 30  # children in a row that were not new
_CHEAPER = 0.9  # of the best's price, below which an equal score takes its place
_PERFECT = 8  # children that may look for something cheaper, once the best gets every example right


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
        self._rollouts = Rollouts(session, pipeline, self.calls, inputs)
        self._scoring = Scoring(session, pipeline, self._rollouts, split.selection)
        self._steering = ElitesCommands(session, 1, None, driven=False)
        self.commands = self._steering.queue
        self._population = Population(self._log, ())
        self._pair = Cost()  # what one example costs, for the seed and the best together
        self._why_it_ended = ""

    @property
    def done(self) -> int:
        return max(0, self.next_id - 1)

    @property
    def next_id(self) -> int:
        return len(self._log)

    def is_complete(self) -> bool:
        return False  # whatever is in the log costs nothing to go through again

    def has_work(self) -> bool:
        is_commanded = self.next_id in self.commands.steering.commanded
        return self._steering.has_work() and (is_commanded or not self._why_it_ended)

    def work(self, watch: Watch, display: Display) -> str | None:
        self.calls.task_model.announce = display.announce
        try:
            breeder = self._begin(display.announce)
            while True:
                self.commands.listen()
                best = self._standard()
                if (
                    self._has_reached_the_target(best)
                    and self.next_id not in self.commands.steering.commanded
                ):
                    return None if self.session.header.ended_by else "target"
                if not self.has_work():
                    return None
                if self.session.is_late():
                    return "budget_time"
                child = self._scored(breeder.birth(self.next_id, best.scores), best)
                watch([child], self._commit(child))
                self._check_the_writer(child)
        except Spent:
            return self.session.spending.cap_reached or "budget_time"

    def conclude(self, announce: Announce) -> str:
        if not self.next_id or not (examples := self._split.held_out):
            return self._why_it_ended
        announce("Scoring the seed and the best on the examples that were held out")
        spending, both = self.session.spending, (self._population.seed, self._population.best)
        spending.set_aside, self._rollouts.is_timed = Cost(), False
        if scores := held_out.check(both, examples, self._pair, self._rollouts, self._scoring, spending):
            self.session.save(held_out=scores)
        lack = "There is no held-out score: the caps or the examples allow fewer than two." * (not scores)
        return f"{self._why_it_ended} {lack}".strip()

    def describe(self, progress: Progress | None) -> tuple[float, str]:
        settings, calls = self.session.header.settings, self.session.spending.counted.calls
        now, budget = progress or Progress(), settings.limit
        return now.evaluated / budget if budget else 0.0, (
            f"calls {calls:.0f}{out_of(settings.budget_calls, '/')}  children {now.evaluated}"
            f"{out_of(budget, '/')}  best {'-' if now.best is None else format(now.best, '.4g')}  "
        )

    def _begin(self, announce: Announce) -> Breeder:
        """Load the writers, score the seed if that has not been done, and read the log."""
        session, settings = self.session, self.session.header.settings
        needs_a_writer = set(settings.operator) != {EXAMPLES}
        writers = session.pool.load(settings.model, settings, announce) if needs_a_writer else []
        session.pool.check_keys()
        if settings.budget_dollars is not None:
            session.pool.check_prices(insist=False)
        arms = (*arms_for(writers, settings.operator), Arm(MERGE, weight=0, parents=2))
        session.save(arms=arms)
        self._population = Population(self._log, arms)
        for one in self._log.individuals(self.next_id):
            self._population.add(one)
        seed = {name: Component(text) for name, text in self._pipeline.seed.items()}
        evaluation = self._scoring.of_seed(seed)
        if not self.next_id:
            announce(f"The seed scores {evaluation.fitness:.4g}. {evaluation.feedback}")
            self._commit(self._individual(Birth((), "seed", seed), evaluation))
        self._pair = Cost.of_all([self._scoring.seed_cost] * 2)
        save_best(self._log.folder, self._population.best, session.header.suffix)
        models = {model.name: model for _, model in writers}
        return Breeder(
            session.header,
            self._pipeline,
            self._split.reflection,
            self._rollouts,
            self._population,
            self.commands.steering,
            self._caller,
            models,
        )

    def _standard(self) -> Standard:
        """The best's scores for the next job. Keeps money for the final figure, and sees whether to end."""
        population, spending, confirmed = self._population, self.session.spending, self._log.confirmation()
        self._rollouts.job, examples = self.next_id, len(self._split.held_out)
        spending.set_aside = held_out.to_set_aside(spending, examples, self._pair)
        best = self._scoring.standard(population.best, self.next_id, confirmed.examples if confirmed else 0)
        if (now := _confirmed(population.best, best.scores, confirmed)) != confirmed:
            self._log.add_confirmation(self.next_id - 1, now)
        self._pair = Cost.of_all([self._scoring.seed_cost, best.cost])
        spending.set_aside = held_out.to_set_aside(spending, examples, self._pair)
        if best.is_perfect and population.since_best >= _PERFECT:
            self._why_it_ended = (
                "Stopped: the best scores 1 on every selection example. Harder ones would help."
            )
        elif population.unscored >= _UNSCORED:
            last = population.children[-1].feedback
            self._why_it_ended = f"Stopped: {_UNSCORED} children in a row were nothing new. The last: {last}."
        else:
            self._why_it_ended = ""
        return best

    def _has_reached_the_target(self, best: Standard) -> bool:
        target = self.session.header.settings.target
        return target is not None and fmean(best.scores) >= target

    def _scored(self, birth: Birth, best: Standard) -> Individual:
        """A child is the new best if it scores higher on the same examples, or as high and is cheaper."""
        population, [parent, *_] = self._population, birth.parents
        try:
            candidate = self._checked(birth.outcome)
        except CandidateError as error:
            return self._individual(birth, Evaluation(status=error.status, feedback=str(error), data={}))
        whole = birth.operator == PERSON
        child = self._individual(
            birth, self._scoring.of_child(candidate, parent, population, best.scores, whole=whole)
        )
        if not child.ok:
            return child
        mean, to_beat = fmean(child.cases), fmean(best.scores)
        is_cheaper = Size.of(child).times(Size.of(population.best)) < _CHEAPER
        is_best = is_cheaper if agree([mean, to_beat]) else mean > to_beat
        has_gained = mean > (start := population.standing(parent, best.scores)) and not agree([mean, start])
        return replace(child, confirmed=is_best, data=child.data | {"gained": has_gained})

    def _checked(self, outcome: Candidate | CandidateError) -> Candidate:
        if isinstance(outcome, CandidateError):
            raise outcome
        genome, most = genome_of(outcome, self._pipeline.slots), self.session.header.settings.max_length
        if len(genome) > most:
            raise failed(f"it has {len(genome):,} characters, and max_length is {most:,}", Status.LIMIT)
        if (first := self._log.original(genome)) is not None:
            raise failed(f"the same as individual {first}", Status.DUPLICATE)
        return outcome

    def _individual(self, birth: Birth, evaluation: Evaluation) -> Individual:
        candidate = None if isinstance(birth.outcome, CandidateError) else birth.outcome
        data = {"components": candidate, "calls": self.session.spending.counted.calls, **birth.data}
        return Individual(
            **vars(replace(evaluation, data=data | evaluation.data)),
            id=self.next_id,
            genome=genome_of(candidate, self._pipeline.slots) if candidate else "",
            parents=tuple(parent.id for parent in birth.parents),
            operator=birth.operator,
            model=birth.model,
            idea=birth.idea,
            instruction=birth.instruction,
            dollars=birth.dollars,
        )

    def _commit(self, one: Individual) -> Progress:
        population, before = self._population, self._log.confirmation()
        dropped, best, archive = population.add(one), population.best, population.archive
        confirmation = _confirmed(best, one.cases, before) if best is one else None
        score = before.fitness if before and not confirmation else best.fitness
        progress = Progress(one.id, population.valid, len(archive), archive.qd_score, score)
        displaced = [other.id for other in dropped if other is not one]
        entered = len(displaced) == len(dropped)
        self._log.add_individual(
            Entry(one, entered, progress, best.id, self.session.spend(), confirmation, displaced)
        )
        self._log.flush()
        if best is one:
            save_best(self._log.folder, best, self.session.header.suffix)
        return progress

    def _check_the_writer(self, child: Individual) -> None:
        """Stop before the budget has gone on useless replies. Each later session gives it one more try."""
        is_hosted = any(arm.hosted and arm.model == child.model for arm in self.session.header.arms)
        if is_hosted and self._population.unwritten >= _UNWRITTEN:
            raise UlmusError(
                f"{child.model} gave no instruction in {_UNWRITTEN} replies in a row. The last: "
                f"{child.feedback:.300}. Give another `model`, then run again: finished work is saved."
            )


def _confirmed(best: Individual, scores: Sequence[float], before: Confirmation | None) -> Confirmation:
    """The best's mean on its present examples. The seed keeps the last mean that it had as the best."""
    of_seed = before.of_seed if before and best.id else (fmean(scores),)
    return Confirmation(
        best=best.id, seed=0, of_best=(fmean(scores),), of_seed=of_seed, recent=(), examples=len(scores)
    )
