"""A learner's work, spread over workers and logged as each piece ends, so that none is done twice."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import cast

from ulmus.core.errors import CandidateError
from ulmus.core.secrets import masked
from ulmus.core.seeding import digest
from ulmus.llm_poet.agents import key_of, packed, unpacked
from ulmus.llm_poet.local_workers import Job, Workers
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import Agent, Learner, Outcome, RandomLearner, Training

_TOGETHER = 16  # agents that are scored in one call

Lessons = Sequence[tuple[str, int]]  # an environment and a seed for each iteration


class Trainer:
    """Trains and scores agents. It takes results from the log, or else from the learner's workers."""

    def __init__(self, log: PoetLog, workers: Workers, learner: Learner) -> None:
        self._log, self._workers = log, workers
        self.has_random_episodes = isinstance(learner, RandomLearner)

    def train(self, trainings: Sequence[Training], tick: Callable[[], None] = lambda: None) -> list[Outcome]:
        keys = [digest("practice", asdict(training)) for training in trainings]

        def jobs() -> Iterator[Job]:
            for key, training in zip(keys, trainings, strict=True):
                if self._log.result(key) is None:
                    yield key, _train, (training, training.agent and self._log.agent(training.agent))
                else:
                    tick()

        for key, (outcome, agents), node in self._workers.results(jobs()):
            self._log.add_results({key: asdict(outcome)}, agents, node)
            tick()
        results = map(self._log.result, keys)
        return [
            Outcome(tuple(one["scores"]), Agent(**one["last"]), Agent(**one["best"]), one.get("failure", ""))
            for one in results
        ]

    def teach(self, lessons: Sequence[tuple[Agent | None, Lessons]]) -> list[Agent]:
        """Train agents without scoring them, each in an environment that may change at every iteration."""
        keys = [digest("lessons", agent and agent.key, some) for agent, some in lessons]
        jobs = (
            (key, _teach, (agent and self._log.agent(agent), some))
            for key, (agent, some) in zip(keys, lessons, strict=True)
            if self._log.result(key) is None
        )
        for key, body, node in self._workers.results(jobs):
            self._log.add_results({key: key_of(body)}, {key_of(body): body}, node)
        ages = ((agent.age if agent else 0) + len(some) for agent, some in lessons)
        return list(map(Agent, map(self._log.result, keys), ages))

    def score(self, pairings: Sequence[tuple[Agent, str]], *, fresh: bool = False) -> list[float]:
        keys = [digest("fresh" if fresh else "score", agent.key, genome) for agent, genome in pairings]
        waiting: dict[str, dict[str, Agent]] = {}  # by environment, and by key
        for key, (agent, environment) in zip(keys, pairings, strict=True):
            if self._log.result(key) is None:
                waiting.setdefault(environment, {})[key] = agent

        def jobs() -> Iterator[Job]:
            for environment, agents in waiting.items():
                for start in range(0, len(agents), _TOGETHER):
                    batch = list(agents)[start : start + _TOGETHER]
                    yield (
                        batch,
                        _scores,
                        ([self._log.agent(agents[key]) for key in batch], environment, fresh),
                    )

        for batch, scores, _ in self._workers.results(jobs()):
            self._log.add_results(dict(zip(batch, scores, strict=True)), {})
        return list(map(self._log.result, keys))

    def table(self, agents: Sequence[Agent], environments: Sequence[str]) -> list[list[float]]:
        """A row for each agent, with its score in each environment."""
        scores = self.score([(agent, one) for agent in agents for one in environments])
        return [scores[at * len(environments) :][: len(environments)] for at in range(len(agents))]


def _scores(learner: Learner, agents: Sequence[bytes], environment: str, fresh: bool = False) -> list[float]:
    score_all = cast(RandomLearner, learner).fresh_scores if fresh else learner.scores
    scores = score_all(list(map(unpacked, agents)), environment)
    return [float(score) if math.isfinite(score) else -math.inf for score in scores]


def _teach(learner: Learner, body: bytes | None, lessons: Lessons) -> bytes:
    for environment, seed in lessons:
        body = packed(learner.train(unpacked(body) if body else None, environment, seed))
    assert body
    return body


def _train(learner: Learner, training: Training, body: bytes | None) -> tuple[Outcome, dict[str, bytes]]:
    """Train an agent. It is packed at every iteration, so it makes no difference where a training ends."""
    age = training.agent.age if training.agent else 0
    scores: list[float] = []
    best, top, failure = None, -1, ""
    for start in range(0, len(training.seeds), _TOGETHER):
        bodies = []
        try:
            for seed in training.seeds[start : start + _TOGETHER]:
                body = packed(learner.train(unpacked(body) if body else None, training.environment, seed))
                bodies.append(body)
        except CandidateError as error:
            failure = masked(str(error)) or "it cannot be trained in"
        scores += _scores(learner, bodies, training.environment) if bodies else ()
        order = range(len(scores))[:: -1 if isinstance(learner, RandomLearner) else 1]
        if (top := max(order, key=scores.__getitem__, default=-1)) >= start:
            best = bodies[top - start]
        if failure:
            break
    if not (best and body):
        return Outcome((), Agent("", 0), Agent("", 0), failure), {}
    last, champion = Agent(key_of(body), age + len(scores)), Agent(key_of(best), age + top + 1)
    return Outcome(tuple(scores), last, champion, failure), {last.key: body, champion.key: best}
