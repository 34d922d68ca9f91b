"""A learner's work, spread over workers and logged as each piece ends, so that none is done twice."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from ulmus.core.pairing import Agent, Learner, Outcome, Practice
from ulmus.core.seeding import digest
from ulmus.runs.agents import key_of, packed, unpacked
from ulmus.runs.annals import Annals
from ulmus.runs.workforce import Job, Workforce

_TOGETHER = 16  # agents that are scored in one call


class LoggedCoach:
    """The workforce holds the learner."""

    def __init__(self, annals: Annals, workforce: Workforce) -> None:
        self._annals, self._workforce = annals, workforce

    def train(self, practices: Sequence[Practice]) -> list[Outcome]:
        results = self._practised(practices, "practice", lambda: None)
        return [Outcome(tuple(one["scores"]), Agent(**one["last"]), Agent(**one["best"])) for one in results]

    def controls(self, practices: Sequence[Practice], tick: Callable[[], None]) -> list[float]:
        """The best score of each. Their agents are not kept."""
        return [max(one["scores"]) for one in self._practised(practices, "control", tick)]

    def score(self, trials: Sequence[tuple[Agent, str]]) -> list[float]:
        keys = [digest("score", agent.key, environment) for agent, environment in trials]
        open_ = {
            key: trial for key, trial in zip(keys, trials, strict=True) if self._annals.result(key) is None
        }

        def jobs() -> Iterator[Job]:
            for environment, group in groupby(
                sorted(open_, key=lambda key: open_[key][1]), lambda key: open_[key][1]
            ):
                members = list(group)
                for batch in (members[at : at + _TOGETHER] for at in range(0, len(members), _TOGETHER)):
                    yield batch, _scores, ([self._annals.agent(open_[key][0]) for key in batch], environment)

        for batch, scores in self._workforce.results(jobs()):
            self._annals.add_results(dict(zip(batch, scores, strict=True)), {})
        return list(map(self._annals.result, keys))

    def _practised(self, practices: Sequence[Practice], kind: str, tick: Callable[[], None]) -> list[Any]:
        keys = [digest(kind, asdict(practice)) for practice in practices]

        def jobs() -> Iterator[Job]:
            for key, practice in zip(keys, practices, strict=True):
                if self._annals.result(key) is None:
                    yield key, _practise, (practice, practice.agent and self._annals.agent(practice.agent))
                else:
                    tick()

        for key, (outcome, agents) in self._workforce.results(jobs()):
            self._annals.add_results({key: asdict(outcome)}, agents if kind == "practice" else {})
            tick()
        return list(map(self._annals.result, keys))


def _scores(learner: Learner, agents: Sequence[bytes], environment: str) -> list[float]:
    scores = learner.scores(list(map(unpacked, agents)), environment)
    return [float(score) if math.isfinite(score) else -math.inf for score in scores]


def _practise(learner: Learner, practice: Practice, body: bytes | None) -> tuple[Outcome, dict[str, bytes]]:
    """An agent goes through bytes at every iteration, so it makes no difference where a practice ends."""
    age = practice.agent.age if practice.agent else 0
    scores: list[float] = []
    best = None
    for start in range(0, len(practice.seeds), _TOGETHER):
        bodies = []
        for seed in practice.seeds[start : start + _TOGETHER]:
            bodies.append(
                body := packed(learner.train(unpacked(body) if body else None, practice.environment, seed))
            )
        scores += _scores(learner, bodies, practice.environment)
        if (first := scores.index(max(scores))) >= start:
            best = bodies[first - start]
    assert best and body
    outcome = Outcome(
        tuple(scores), Agent(key_of(body), age + len(scores)), Agent(key_of(best), age + first + 1)
    )
    return outcome, {outcome.last.key: body, outcome.best.key: best}
