"""The learner of LLM-POET: one soft robot, whose controller PPO trains to cross a terrain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ulmus.llm_poet import ppo
from ulmus.llm_poet.exploration import Singles
from ulmus.llm_poet.pairs import Arrays
from ulmus.llm_poet.policy import Doubles, Policy
from ulmus.llm_poet.terrains.artist import animation
from ulmus.llm_poet.terrains.terrain import Terrain
from ulmus.physics.voxels.course import EPISODE, Course, Episodes, Steps
from ulmus.physics.voxels.stepping import LEAST_ACTION, MOST_ACTION
from ulmus.physics.voxels.world import World

# That of Evolution Gym's POET (Oka et al. 2023), the top row first.
ROBOT = ((2, 0, 0, 0, 0), (1, 0, 0, 1, 1), (4, 3, 3, 3, 4), (4, 3, 1, 3, 4), (4, 0, 0, 0, 4))

_FRAME = 4  # steps
_MIDDLE, _REACH = (MOST_ACTION + LEAST_ACTION) / 2, (MOST_ACTION - LEAST_ACTION) / 2


def lengths(actions: Singles) -> Singles:
    """A policy's actions, from -1 to 1, as the simulator takes them."""
    return _MIDDLE + _REACH * actions


class PolicyEpisodes(Episodes):
    """Episodes as PPO takes them: with actions from -1 to 1, and a limit of time."""

    def __init__(self, course: Course, count: int) -> None:
        self._age = np.zeros(count, int)
        super().__init__(course, count)

    def reset(self, which: ppo.Flags) -> Doubles:
        self._age[which] = 0
        return super().reset(which)

    def step(self, actions: Singles) -> Steps:  # type: ignore[override]
        self._age += 1
        return super().step(lengths(actions))

    def timed_out(self) -> ppo.Flags:
        return self._age >= EPISODE


def play(policies: Sequence[Policy], episodes: PolicyEpisodes) -> Iterator[Steps]:
    """Play one episode of each policy with no noise, step by step."""
    seen = episodes.reset(np.ones(len(policies), bool))
    for _ in range(EPISODE):
        steps = episodes.step(np.array([one.act(row) for one, row in zip(policies, seen, strict=True)]))
        yield steps
        if steps.ended.all():
            return
        seen = steps.observations


@dataclass(frozen=True)
class Walking:
    robot: str | None  # as Evolution Gym's JSON; or the usual one
    updates: int  # in an iteration

    @property
    def steps(self) -> int:
        """How many steps of the simulator one iteration trains on."""
        return self.updates * ppo.UPDATE

    def course(self, environment: str) -> Course:
        return _course(self.robot, environment)

    def train(self, agent: Arrays | None, environment: str, seed: int) -> Arrays:
        course, rng = self.course(environment), np.random.default_rng(seed)
        policy = Policy(agent) if agent else Policy.new(course.senses, course.actuators, rng)
        ppo.train(policy, PolicyEpisodes(course, ppo.ENVIRONMENTS), self.updates, rng)
        return policy.arrays()

    def scores(self, agents: Sequence[Arrays], environment: str) -> list[float]:
        episodes = PolicyEpisodes(self.course(environment), len(agents))
        rewards = (steps.rewards for steps in play(list(map(Policy, agents)), episodes))
        return list(sum(rewards, np.zeros(len(agents))))

    def film(self, agent: Arrays, environment: str) -> tuple[str, float]:
        """Animate an agent's episode, and give its score, which may differ on other hardware."""
        episodes = PolicyEpisodes(course := self.course(environment), 1)
        frames, score = [episodes.positions()], 0.0
        for number, steps in enumerate(play([Policy(agent)], episodes), 1):
            score += float(steps.rewards[0])
            if number % _FRAME == 0 and not steps.ended[0]:
                frames.append(episodes.positions())
        return animation(course.mesh, frames), score


@lru_cache(64)
def _course(robot: str | None, environment: str) -> Course:
    body = World.from_json(robot, "The robot") if robot else World.of(ROBOT)
    is_world = environment.startswith("{")  # as Evolution Gym's JSON, and not as rows
    world = World.from_json(environment, "The world") if is_world else Terrain(environment).world()
    return Course(world, body.robot())
