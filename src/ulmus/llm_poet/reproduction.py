"""How POET's environments have children, and which of those get an agent."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ulmus.core.commands import FAVOURED_SHARE, LoggedCommand, Preferences
from ulmus.core.records import Individual, Status
from ulmus.core.seeding import stream
from ulmus.llm_poet.novelty import novelty
from ulmus.llm_poet.pairs import Birth, Generator, Outcome, Pair, PoetState, trained
from ulmus.llm_poet.schedule import Schedule
from ulmus.llm_poet.trainer import Trainer

OUTDONE = "a sibling was admitted instead"  # the feedback on a child that had no fault of its own
TOO_HARD, TOO_EASY = "too hard", "too easy"  # how the feedback begins on one that missed the criterion


class Reproduction:
    def __init__(self, schedule: Schedule, generator: Generator, trainer: Trainer, state: PoetState) -> None:
        self._schedule, self._generator, self._trainer, self._state = schedule, generator, trainer, state

    def reproduce(self, preferences: Preferences) -> None:
        """Make children, and admit the most novel of those that are neither too hard nor too easy."""
        schedule, state = self._schedule, self._state
        ranked = sorted(state.living, key=lambda pair: -pair.best)
        ready = ranked[(len(ranked) - 1) // 2].best if schedule.ready == "half" else schedule.ready
        eligible = (pair.id for pair in ranked if pair.best >= ready and pair.id not in preferences.banned)
        favoured = [state.environments[one.id] for one in preferences.favoured]
        parents = [state.environments[id] for id in eligible] or favoured
        viable, left = list[Pair](), schedule.children * bool(parents)
        while left and not viable:
            children = self._children(parents, min(left, schedule.batch or left), favoured)
            state.environments += children
            viable, left = self._viable([child for child in children if child.ok]), left - len(children)
        if not viable:
            return
        chosen = self._most_novel(viable) if schedule.enhanced else viable[0]
        for pair in viable:
            if pair is not chosen:
                self._state.reject(pair.id, OUTDONE)
        self._admit(chosen)

    def add_first_pairs(self, seeds: Sequence[Individual]) -> None:
        state = self._state
        state.environments += seeds
        state.environments += self._children(seeds, self._schedule.initial - len(seeds))
        state.pairs |= {one.id: Pair(one.id, born=0) for one in state.environments if one.ok}

    def carry_out(self, logged_command: LoggedCommand) -> None:
        """Make a commanded child, and admit it however hard or easy, with the agent that does best there."""
        state, (low, high), id = self._state, self._schedule.criterion, len(self._state.environments)
        parent = state.environments[logged_command.parents[0].id]
        [child] = self._born([Birth(id, parent, stream(self._schedule.seed, id, "birth"), logged_command)])
        state.environments.append(child)
        if not child.ok:
            return
        [row] = self._table([child.genome])
        if (score := max(row)) == -math.inf:
            self._state.reject(id, "no agent has a finite score")
            return
        agent = trained(list(state.pairs.values())[row.index(score)].champion)
        pair = Pair(id, state.iteration, novel=low <= score <= high, first=score)
        self._admit(pair.after(Outcome((score,), agent, agent), trained=False))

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
            births.append(Birth(id, rng.choice(among), rng, mates=parents))
        return self._born(births)

    def _born(self, births: Sequence[Birth]) -> list[Individual]:
        # One that was too hard may suit a later agent, so only admitted ones and siblings are compared.
        known = {one.genome: one.id for one in self._state.environments if one.ok}
        children = []
        for child in self._generator.children(births) if births else ():
            if child.ok and (first := known.setdefault(child.genome, child.id)) != child.id:
                child = replace(child, status=Status.DUPLICATE, feedback=f"the same as individual {first}")
            children.append(child)
        return children

    def _viable(self, children: Sequence[Individual]) -> list[Pair]:
        """Pair the children that meet the minimal criterion, with the parent's agent and then the best."""
        state, (low, high), enhanced = self._state, self._schedule.criterion, self._schedule.enhanced

        def suits(child: Individual, score: float, whose: str) -> bool:
            if score == -math.inf:
                self._state.reject(child.id, f"{whose} has no finite score")
            elif enhanced and not low <= score <= high:
                self._state.reject(
                    child.id, f"{TOO_HARD if score < low else TOO_EASY}: {whose} scores {score:.3g}"
                )
            return state.environments[child.id].ok

        inherited = {child.id: trained(state.pairs[child.parents[0]].champion) for child in children}
        first = self._trainer.score([(inherited[child.id], child.genome) for child in children])
        kept = [
            (one, score)
            for one, score in zip(children, first, strict=True)
            if suits(one, score, "its parent's agent")
        ]
        viable = []
        for (child, score), row in zip(kept, self._table([child.genome for child, _ in kept]), strict=True):
            agent = inherited[child.id]
            for pair, other in zip(state.pairs.values(), row, strict=True):
                if enhanced and pair.retired is None and other > score:
                    agent, score = trained(pair.champion), other
            if suits(child, score, "the best agent"):
                pair = Pair(child.id, state.iteration, novel=low <= max(row) <= high, first=score)
                viable.append(pair.after(Outcome((score,), agent, agent), trained=False))
        return viable

    def _most_novel(self, viable: Sequence[Pair]) -> Pair:
        if len(viable) == 1:
            return viable[0]
        new, old = (
            self._table(list(map(self._state.genome, pairs)))
            for pairs in (viable, self._state.pairs.values())
        )
        distances = novelty(new, old, self._schedule.criterion)
        return viable[distances.index(max(distances))]

    def _table(self, genomes: Sequence[str]) -> list[list[float]]:
        """For each environment, the score of every pair's champion, retired ones too."""
        agents = [trained(pair.champion) for pair in self._state.pairs.values()]
        return [list(column) for column in zip(*self._trainer.table(agents, genomes), strict=True)]
