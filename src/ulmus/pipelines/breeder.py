"""Making the next child: by a person's command, by a merge that is due, or by an operator."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from statistics import fmean
from typing import Any

from ulmus.core.commands import PERSON, LoggedCommand, Steering
from ulmus.core.errors import CandidateError, unparsed
from ulmus.core.model import Model
from ulmus.core.operator import Asking, Brief, Operator
from ulmus.core.records import Individual
from ulmus.core.seeding import stream
from ulmus.elites.header import Header
from ulmus.operators.conversation import Conversation
from ulmus.operators.variation import Arm
from ulmus.pipelines.candidates import (
    Candidate,
    Component,
    candidate_of,
    genome_of,
    prompts_in,
    prompts_of,
)
from ulmus.pipelines.examples import Example
from ulmus.pipelines.operators import EXAMPLES, Variation
from ulmus.pipelines.pipeline import Pipeline
from ulmus.pipelines.population import MERGE, Population
from ulmus.pipelines.rollouts import Rollouts
from ulmus.run.blocking import BlockingCaller
from ulmus.run.log import Call

_BARREN, _RETRY = 2, 16  # after so many tries that found no example to show, one job in so many tries again
_OPENING = 3  # jobs in which the writer may beat the seed, before any examples are added
_TRIED = 6  # ideas that the writer is told did not help


@dataclass
class Child:
    """A child before it is scored. `outcome` is the candidate, or why there is none."""

    parents: tuple[Individual, ...]
    operator: str
    outcome: Candidate | CandidateError = field(default_factory=dict)
    model: str | None = None
    idea: str = ""
    instruction: str = ""
    dollars: float | None = 0.0
    data: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Breeder:
    header: Header
    pipeline: Pipeline
    examples: Sequence[Example]  # those for reflection
    rollouts: Rollouts
    population: Population
    steering: Steering
    caller: BlockingCaller
    writers: Mapping[str, Model]

    def child(self, job: int, best: Sequence[float]) -> Child:
        """`best` has the best's scores on the selection examples that are in use."""
        if commanded := self.steering.commanded.get(job):
            return self._commanded(job, commanded[0], best)
        population, preferences = self.population, self.steering.preferences(job)
        for other, candidate in population.merges(preferences.banned):
            if self.caller.log.original(genome_of(candidate, self.pipeline.slots)) is None:
                idea = f"take over what individual {other.id} improved"
                return Child((population.best, other), MERGE, candidate, idea=idea)
        arms = [arm for arm in self.header.arms if arm.operator != MERGE]
        if population.barren[EXAMPLES] >= _BARREN and job % _RETRY:
            arms = [arm for arm in arms if arm.operator != EXAMPLES] or arms
        arm = self._opening(job, arms) or population.bandit.choose(arms, stream(self._seed, job, "arm"))
        return self._varied(job, population.parent(stream(self._seed, job, "parent"), preferences), arm, best)

    @property
    def _seed(self) -> int:
        return self.header.settings.seed

    def _opening(self, job: int, arms: Sequence[Arm]) -> Arm | None:
        """An instruction comes first, since worked examples hide most of its effect. They come next."""
        writers = [arm for arm in arms if arm.model]
        if writers and job <= _OPENING and not self.population.best.id:
            return writers[0]
        return next(
            (arm for arm in arms if arm.operator == EXAMPLES and not self.population.made[EXAMPLES]), None
        )

    def _commanded(self, job: int, logged: LoggedCommand, best: Sequence[float]) -> Child:
        command, [parent, *others] = logged.command, logged.parents
        if command.kind == "mutate":
            arms = (arm for arm in self.header.arms if arm.operator != MERGE)
            arm = max(arms, key=lambda arm: (arm.instructed, bool(arm.model), arm.operator == "reflect"))
            return replace(self._varied(job, parent, arm, best, command.instruction), operator=PERSON)
        if command.kind == "cross":
            return Child(logged.parents, PERSON, self.population.merged(parent, *others))
        texts, old = prompts_in(command.genome, self.pipeline.seed), prompts_of(parent)
        if texts.keys() != self.pipeline.seed.keys():
            return Child((parent,), PERSON, unparsed("the edit has lost the header line of a prompt"))
        edited = {name: Component(text) for name, text in texts.items() if text != old[name]}
        return Child((parent,), PERSON, {**candidate_of(parent), **edited})

    def _varied(self, job: int, parent: Individual, arm: Arm, best: Sequence[float], wish: str = "") -> Child:
        child, candidate = (
            Child((parent,), arm.operator, model=arm.model, instruction=wish),
            candidate_of(parent),
        )
        lost = (one for one in self.population.children if one.model and not one.data.get("gained"))
        variation = Variation(
            self.pipeline,
            candidate,
            self.examples,
            list(self.population.hard),
            _good_score(best),
            max(1.0, *best),
            stream(self._seed, job, "variation"),
            partial(self.rollouts.run, candidate),
            partial(self._write, job, arm, child),
            self.header.description,
            list(dict.fromkeys(filter(None, map(_as_tried, lost))))[-_TRIED:],
        )
        try:
            child.outcome = variation.child(arm, wish)
        except CandidateError as error:
            child.outcome = error
        child.idea = child.idea or variation.idea
        if child.idea and variation.component and len(candidate) > 1:
            child.idea = f"{variation.component}: {child.idea}"
        child.data["reflected_on"] = [(at, variation.is_poor(one)) for at, one in variation.cases.items()]
        return child

    def _write(self, job: int, arm: Arm, child: Child, ask: Callable[[], Asking[str]]) -> str:
        def operator(parents: object, brief: Brief, rng: Random) -> Asking[str]:
            return ask()

        model, rng = self.writers[arm.model or ""], stream(self._seed, job, "writer")
        talk = Conversation(Operator(operator, name=arm.operator), child.parents, Brief("text"), rng, arm.fit)
        while talk.request:
            talk.answer(
                *self.caller.ask(model, [Call(job, arm.operator, model.name, talk.request)], talk.can_use)
            )
        child.idea, child.dollars = next(iter(talk.ideas), ""), talk.dollars
        if isinstance(talk.outcome, CandidateError):
            raise talk.outcome
        return talk.outcome[0]


def _good_score(best: Sequence[float]) -> float:
    """The score that the best reaches on its better examples. If it scores alike on all, 0 is not good."""
    mean = fmean(best)
    above = [score for score in best if score > mean]
    return min(above) if above else best[0] if best[0] >= 1 else 1.0


def _as_tried(one: Individual) -> str:
    """Its idea, and the kind of any error that it caused. More of that might quote a selection example."""
    error = re.search(r"such as: (the pipeline (?:raised \w+|was still running))", one.feedback)
    return f"{one.idea or 'A change'} (then {error[1]})" if error else one.idea
