"""Enhanced POET (Wang et al. 2020), and the simpler schedule of LLM-POET (Aki et al. 2024)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from ulmus.algorithms.novelty import novelty
from ulmus.core.errors import UlmusError
from ulmus.core.fields import lowered
from ulmus.core.orders import FAVOURED_SHARE, Ruling, Stances, Steering
from ulmus.core.pairing import (
    Agent,
    Birth,
    Coach,
    Generator,
    Lineages,
    Outcome,
    Pair,
    Practice,
    Round,
    Transfer,
)
from ulmus.core.records import Individual, Status
from ulmus.core.seeding import stream

_RECENT = 5  # scores of an incumbent, of which an outsider has to beat the best
_LONGEST_ROUND = 16  # iterations, which bounds the work that is under way


class Schedule(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    iterations: int = Field(ge=1, le=10**7)
    seed: int = 0
    population: int = Field(ge=1, le=1000)
    initial: int = Field(1, ge=1, le=1000)  # pairs at the start, of which the generator makes any that lack
    transfer_every: int = Field(ge=1)
    reproduce_every: int = Field(ge=1)
    children: int = Field(ge=1, le=1000)  # at each reproduction, of which one is admitted
    ready: float | Literal["half"]  # the score from which a pair has children, or the better half
    criterion: tuple[float, float]  # a child's agent has to score within it; above it, a terrain is solved
    enhanced: bool = True  # without it, every new child is admitted, and a transfer has one stage

    @field_validator("ready", "criterion", mode="wrap")
    @classmethod
    def _with_example(
        cls, value: object, check: ValidatorFunctionWrapHandler, field: ValidationInfo
    ) -> object:
        try:
            return check(lowered(value) if isinstance(value, str) else value)
        except ValidationError:
            wanted = "a score, or half" if field.field_name == "ready" else "two scores, such as [0.5, 5]"
            raise ValueError(f"It should be {wanted}") from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.criterion[0] >= self.criterion[1]:
            raise ValueError("The criterion is the lowest score and then a higher one")
        if self.initial > self.population:
            raise ValueError("There cannot be more initial pairs than the population holds")
        return self


class Poet:
    def __init__(
        self, schedule: Schedule, generator: Generator, coach: Coach, state: Lineages, steering: Steering
    ) -> None:
        self._schedule, self._generator, self._coach, self._state = schedule, generator, coach, state
        self._steering = steering

    def round(self, seeds: Sequence[Individual], last: int) -> Round:
        """From where the state stands, which this keeps up to date, to the next event or iteration `last`."""
        schedule, state = self._schedule, self._state
        before, born, moved = dict(state.pairs), len(state.environments), len(state.transfers)
        if not state.pairs:
            self._found(seeds)
        for ruling in self._steering.births.get(state.iteration, ()):
            self._obey(ruling)
        stances = self._steering.stances(state.iteration)
        self._optimise(self._next_stop(last))
        if state.iteration % schedule.transfer_every == 0:
            self._transfer()
        if state.iteration % schedule.reproduce_every == 0:
            self._reproduce(stances)
        changed = [pair for pair in state.pairs.values() if pair != before.get(pair.id)]
        return Round(state.iteration, changed, state.environments[born:], state.transfers[moved:])

    def _found(self, seeds: Sequence[Individual]) -> None:
        state = self._state
        state.environments += seeds
        state.environments += self._children(seeds, self._schedule.initial - len(seeds))
        state.pairs |= {one.id: Pair(one.id, born=0) for one in state.environments if one.ok}

    def _obey(self, ruling: Ruling) -> None:
        """A person's environment is admitted however hard or easy, with the agent that does best there."""
        state, (low, high), id = self._state, self._schedule.criterion, len(self._state.environments)
        parent = state.environments[ruling.parents[0].id]
        [child] = self._born([Birth(id, parent, stream(self._schedule.seed, id, "birth"), ruling)])
        state.environments.append(child)
        if not child.ok:
            return
        [row] = self._table([child.genome])
        if (score := max(row)) == -math.inf:
            self._reject(id, "no agent has a finite score")
            return
        agent = _agent(list(state.pairs.values())[row.index(score)].champion)
        pair = Pair(id, state.iteration, novel=low <= score <= high)
        self._admit(_after(pair, Outcome((score,), agent, agent), trained=False))

    def _next_stop(self, last: int) -> int:
        now, schedule = self._state.iteration, self._schedule
        events = (now + every - now % every for every in (schedule.transfer_every, schedule.reproduce_every))
        orders = (at for at in self._steering.moments if at > now)  # which a replay knows beforehand
        return min(*events, *orders, now + _LONGEST_ROUND, last)

    def _optimise(self, stop: int) -> None:
        state, pairs = self._state, self._state.living
        iterations = range(state.iteration, stop)
        outcomes = self._coach.train(
            [self._practice(pair.agent, pair, iterations, "train") for pair in pairs]
        )
        for pair, outcome in zip(pairs, outcomes, strict=True):
            state.pairs[pair.id] = _after(pair, outcome)
            if state.pairs[pair.id].best > -math.inf:
                continue
            if not state.environments[pair.id].parents:
                raise UlmusError(f"No agent has a finite score in environment {pair.id}. Check the learner.")
            self._reject(state.pairs.pop(pair.id).id, "its first agent has no finite score")
        state.iteration = stop

    def _transfer(self) -> None:
        """An outsider has to beat the incumbent as it is, and again after an iteration of training."""
        state, enhanced = self._state, self._schedule.enhanced
        moves = list(permutations(state.living, 2))
        scores = self._coach.score([(_agent(source.agent), self._genome(target)) for source, target in moves])
        bars = {pair.id: max(pair.recent) if enhanced else pair.recent[-1] for pair in state.living}
        passed = [
            (*move, score) for move, score in zip(moves, scores, strict=True) if score > bars[move[1].id]
        ]
        if enhanced:
            now = range(state.iteration, state.iteration + 1)
            outcomes = self._coach.train(
                [
                    self._practice(source.agent, target, now, f"from {source.id}")
                    for source, target, _ in passed
                ]
            )
        else:
            outcomes = [Outcome((score,), *[_agent(source.agent)] * 2) for source, _, score in passed]
        ranked = sorted(zip(passed, outcomes, strict=True), key=lambda entry: -entry[1].scores[0])
        for (source, target, _), outcome in ranked:
            if (score := outcome.scores[0]) > bars[target.id]:
                state.transfers.append(
                    Transfer(state.iteration, source.id, target.id, score, bars[target.id])
                )
                state.pairs[target.id] = _after(replace(target, recent=()), outcome, trained=enhanced)
                bars[target.id] = math.inf

    def _reproduce(self, stances: Stances) -> None:
        schedule, state = self._schedule, self._state
        ranked = sorted(state.living, key=lambda pair: -pair.best)
        ready = ranked[(len(ranked) - 1) // 2].best if schedule.ready == "half" else schedule.ready
        eligible = (pair.id for pair in ranked if pair.best >= ready and pair.id not in stances.banned)
        favoured = [state.environments[one.id] for one in stances.favoured]
        parents = [state.environments[id] for id in eligible] or favoured
        children = self._children(parents, schedule.children * bool(parents), favoured)
        state.environments += children
        viable = self._viable([child for child in children if child.ok])
        if not viable:
            return
        chosen = self._most_novel(viable) if schedule.enhanced else viable[0]
        for pair in viable:
            if pair is not chosen:
                self._reject(pair.id, "a sibling was admitted instead")
        self._admit(chosen)

    def _admit(self, pair: Pair) -> None:
        state = self._state
        state.pairs[pair.id] = pair
        for oldest in state.living[: -self._schedule.population]:
            state.pairs[oldest.id] = replace(oldest, retired=state.iteration)

    def _children(
        self, parents: Sequence[Individual], count: int, favoured: Sequence[Individual] = ()
    ) -> list[Individual]:
        births, first = [], len(self._state.environments)
        for id in range(first, first + count):
            rng = stream(self._schedule.seed, id, "birth")
            among = favoured if favoured and rng.random() < FAVOURED_SHARE else parents
            births.append(Birth(id, rng.choice(among), rng))
        return self._born(births)

    def _born(self, births: Sequence[Birth]) -> list[Individual]:
        # One that was too hard may suit a later agent, so only admitted ones and siblings are twins.
        known = {one.genome: one.id for one in self._state.environments if one.ok}
        children = []
        for child in self._generator.children(births) if births else ():
            if child.ok and (twin := known.setdefault(child.genome, child.id)) != child.id:
                child = replace(child, status=Status.DUPLICATE, feedback=f"the same as individual {twin}")
            children.append(child)
        return children

    def _viable(self, children: Sequence[Individual]) -> list[Pair]:
        """The minimal criterion, with the parent's agent and then with the best living one."""
        state, (low, high), enhanced = self._state, self._schedule.criterion, self._schedule.enhanced

        def suits(child: Individual, score: float, whose: str) -> bool:
            if score == -math.inf:
                self._reject(child.id, f"{whose} has no finite score")
            elif enhanced and not low <= score <= high:
                self._reject(child.id, f"too {'hard' if score < low else 'easy'}: {whose} scores {score:.3g}")
            return state.environments[child.id].ok

        heirs = {child.id: _agent(state.pairs[child.parents[0]].champion) for child in children}
        first = self._coach.score([(heirs[child.id], child.genome) for child in children])
        kept = [
            (one, score)
            for one, score in zip(children, first, strict=True)
            if suits(one, score, "its parent's agent")
        ]
        viable = []
        for (child, score), row in zip(kept, self._table([child.genome for child, _ in kept]), strict=True):
            agent = heirs[child.id]
            for pair, other in zip(state.pairs.values(), row, strict=True):
                if enhanced and pair.retired is None and other > score:
                    agent, score = _agent(pair.champion), other
            if suits(child, score, "the best agent"):
                pair = Pair(child.id, state.iteration, novel=low <= max(row) <= high)
                viable.append(_after(pair, Outcome((score,), agent, agent), trained=False))
        return viable

    def _most_novel(self, viable: Sequence[Pair]) -> Pair:
        if len(viable) == 1:
            return viable[0]
        new, old = (
            self._table(list(map(self._genome, pairs))) for pairs in (viable, self._state.pairs.values())
        )
        distances = novelty(new, old, self._schedule.criterion)
        return viable[distances.index(max(distances))]

    def _table(self, genomes: Sequence[str]) -> list[list[float]]:
        """For each environment, the score of every pair's champion, retired ones too."""
        agents = [_agent(pair.champion) for pair in self._state.pairs.values()]
        scores = self._coach.score([(agent, genome) for genome in genomes for agent in agents])
        return [scores[start : start + len(agents)] for start in range(0, len(scores), len(agents))]

    def _reject(self, id: int, reason: str) -> None:
        environments = self._state.environments
        environments[id] = replace(environments[id], status=Status.INVALID, feedback=reason)

    def _practice(self, agent: Agent | None, pair: Pair, iterations: range, purpose: str) -> Practice:
        rngs = (stream(self._schedule.seed, pair.id, f"{purpose} {iteration}") for iteration in iterations)
        return Practice(agent, self._genome(pair), tuple(rng.getrandbits(32) for rng in rngs))

    def _genome(self, pair: Pair) -> str:
        return self._state.environments[pair.id].genome


def _after(pair: Pair, outcome: Outcome, *, trained: bool = True) -> Pair:
    is_record = max(outcome.scores) > pair.best
    return replace(
        pair,
        agent=outcome.last,
        recent=(*pair.recent, *outcome.scores)[-_RECENT:],
        champion=outcome.best if is_record else pair.champion,
        best=max(pair.best, *outcome.scores),
        trained=pair.trained + trained * len(outcome.scores),
        lineage=max(pair.lineage, outcome.last.age),
    )


def _agent(agent: Agent | None) -> Agent:
    assert agent is not None, "a pair has agents once it has trained"
    return agent
