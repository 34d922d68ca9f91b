"""Enhanced POET (Wang et al. 2020), and the simpler schedule of LLM-POET (Aki et al. 2024)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

from ulmus.core.commands import Steering
from ulmus.core.errors import UlmusError
from ulmus.core.records import Individual
from ulmus.core.seeding import stream
from ulmus.llm_poet.pairs import (
    Agent,
    Generator,
    Outcome,
    Pair,
    PoetState,
    Round,
    Training,
    Transfer,
    trained,
)
from ulmus.llm_poet.reproduction import Reproduction
from ulmus.llm_poet.schedule import Schedule
from ulmus.llm_poet.trainer import Trainer

_LONGEST_ROUND = 16  # iterations, which bounds the work that is under way


class Poet:
    """The loop of POET: train the agents, transfer them, and make new environments."""

    def __init__(
        self, schedule: Schedule, generator: Generator, trainer: Trainer, state: PoetState, steering: Steering
    ) -> None:
        self._schedule, self._trainer, self._state, self._steering = schedule, trainer, state, steering
        self._reproduction = Reproduction(schedule, generator, trainer, state)

    def round(self, seeds: Sequence[Individual], last: int) -> Round:
        """Advance the state to the next event or to iteration `last`, and give what has changed."""
        schedule, state = self._schedule, self._state
        before, born, moved = dict(state.pairs), len(state.environments), len(state.transfers)
        tryouts = state.tryouts
        if not state.pairs:
            self._reproduction.add_first_pairs(seeds)
        for logged_command in self._steering.commanded.get(state.iteration, ()):
            self._reproduction.carry_out(logged_command)
            self._score_afresh()
        preferences = self._steering.preferences(state.iteration)
        self._optimise(self._next_stop(last))  # each agent trains in its own environment
        if state.iteration % schedule.transfer_every == 0:
            self._transfer()  # an agent takes another's place, where it does better
        self._score_afresh()
        if state.iteration % schedule.reproduce_every == 0:
            self._reproduction.reproduce(preferences)  # the pairs that do well have children
            self._score_afresh()
        changed = [pair for pair in state.pairs.values() if pair != before.get(pair.id)]
        news = changed, state.environments[born:], state.transfers[moved:], state.tryouts - tryouts
        return Round(state.iteration, *news)

    def _next_stop(self, last: int) -> int:
        now, schedule = self._state.iteration, self._schedule
        events = (now + every - now % every for every in (schedule.transfer_every, schedule.reproduce_every))
        commands = (at for at in self._steering.moments if at > now)  # which a replay knows beforehand
        return min(*events, *commands, now + _LONGEST_ROUND, last)

    def _optimise(self, stop: int) -> None:
        state, pairs = self._state, self._state.living
        iterations = range(state.iteration, stop)
        outcomes = self._trainer.train(
            [self._training(pair.agent, pair, iterations, "train") for pair in pairs]
        )
        for pair, outcome in zip(pairs, outcomes, strict=True):
            state.pairs[pair.id] = pair.after(outcome) if outcome.scores else pair
            if state.pairs[pair.id].best > -math.inf:
                continue
            if not state.environments[pair.id].parents:
                problem = outcome.failure or "Check the learner"
                raise UlmusError(f"No agent has a finite score in environment {pair.id}. {problem}.")
            state.reject(
                state.pairs.pop(pair.id).id, outcome.failure or "its first agent has no finite score"
            )
        for pair, outcome in zip(pairs, outcomes, strict=True):
            if outcome.failure and pair.id in state.pairs:
                self._retire_broken(pair.id, outcome.failure, state.iteration + len(outcome.scores) + 1)
        state.iteration = stop

    def _retire_broken(self, id: int, failure: str, iteration: int) -> None:
        if len(self._state.living) == 1:
            raise UlmusError(f"The last living environment, {id}, has failed in training: {failure}")
        self._score_afresh()
        self._state.pairs[id] = replace(self._state.pairs[id], retired=iteration, failure=failure)

    def _transfer(self) -> None:
        """Move agents between environments. An outsider has to beat the incumbent, also after training."""
        state, enhanced = self._state, self._schedule.enhanced
        moves = list(permutations(state.living, 2))
        scores = self._trainer.score(
            [(trained(source.agent), self._state.genome(target)) for source, target in moves]
        )
        bars = {pair.id: max(pair.recent) if enhanced else pair.recent[-1] for pair in state.living}
        passed = [
            (*move, score) for move, score in zip(moves, scores, strict=True) if score > bars[move[1].id]
        ]
        if enhanced:
            now = range(state.iteration, state.iteration + 1)
            outcomes = self._trainer.train(
                [
                    self._training(source.agent, target, now, f"from {source.id}")
                    for source, target, _ in passed
                ]
            )
        else:
            outcomes = [
                Outcome((score,), trained(source.agent), trained(source.agent)) for source, _, score in passed
            ]
        tried = (entry for entry in zip(passed, outcomes, strict=True) if entry[1].scores)
        ranked = sorted(tried, key=lambda entry: -entry[1].scores[0])
        for (source, target, _), outcome in ranked:
            if (score := outcome.scores[0]) > bars[target.id]:
                state.transfers.append(
                    Transfer(state.iteration, source.id, target.id, score, bars[target.id])
                )
                state.pairs[target.id] = replace(target, recent=()).after(outcome, trained=enhanced)
                bars[target.id] = math.inf
            else:
                state.tryouts += enhanced

    def _score_afresh(self) -> None:
        """Where episodes differ, score each champion on new ones. Earlier scores come from the log."""
        if self._trainer.has_random_episodes:
            state, pairs = self._state, [pair for pair in self._state.living if pair.champion]
            champions = [(trained(pair.champion), state.genome(pair)) for pair in pairs]
            for pair, score in zip(pairs, self._trainer.score(champions, fresh=True), strict=True):
                # A new pair's first score is replaced too, so that both are of the same episodes.
                is_new = pair.fresh is None and pair.first is not None
                state.pairs[pair.id] = replace(pair, fresh=score, first=score if is_new else pair.first)

    def _training(self, agent: Agent | None, pair: Pair, iterations: range, purpose: str) -> Training:
        rngs = (stream(self._schedule.seed, pair.id, f"{purpose} {iteration}") for iteration in iterations)
        return Training(agent, self._state.genome(pair), tuple(rng.getrandbits(32) for rng in rngs))
