"""Our voxels and our PPO beside Evolution Gym and Stable-Baselines3, on one core each."""

import os
import statistics
import time
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.evogym_course import RealCourse, stable_baselines
from ulmus.llm_poet.pairs import Arrays
from ulmus.llm_poet.policy import Policy
from ulmus.llm_poet.terrains.stretches import read
from ulmus.llm_poet.terrains.terrain import Terrain
from ulmus.llm_poet.terrains.walking import ROBOT, PolicyEpisodes, Walking, lengths
from ulmus.physics.voxels.course import EPISODE, Course, Episodes
from ulmus.physics.voxels.sleep import recording
from ulmus.physics.voxels.world import World

_ROUNDS = 5
_BODY = World.of(ROBOT).robot()
_WALKING = Walking(None, updates=4)
# All are one voxel thick but the hills, which is the least work for the baseline.
GROUNDS = {
    "flat": "H" * 100,
    "hilly": read("up4 up4 up4 down4 down4 down4 " * 4, 100)[0].text,
    "soft": "H" * 10 + "SSSSSSSSH" * 10,
}


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@cache
def walker(ground: str) -> Arrays:
    """One that stood still would leave the soft ground asleep."""
    agent = None
    for seed in range(40):
        agent = _WALKING.train(agent, ground, seed)
    return agent


def gait(ground: str) -> np.ndarray:
    """The actions of four noisy episodes, by step."""
    policy, episodes, actions = Policy(walker(ground)), PolicyEpisodes(_WALKING.course(ground), 4), []
    rng = np.random.default_rng(0)
    seen = episodes.reset(np.ones(4, bool))
    for _ in range(EPISODE):
        actions.append(policy.act(seen) + rng.normal(0, 0.5, (4, episodes.course.actuators)))
        seen, _, ended = episodes.step(actions[-1])
        assert not ended.any(), "an episode that has ended would cost nothing"
    return lengths(np.array(actions))


def simulators(name: str, ground: str) -> float:
    actions, course = gait(ground), _WALKING.course(ground)

    sleepless = Course(Terrain(ground).world(), _BODY)
    sleepless.recording = recording(sleepless.mesh, [])

    def ours(course: Course, count: int) -> float:
        episodes = Episodes(course, count)
        return count * EPISODE / seconds(lambda: [episodes.step(action[:count]) for action in actions])

    with RealCourse(Terrain(ground).world(), _BODY) as real:
        rounds = [
            (
                ours(course, 4),
                ours(course, 1),
                ours(sleepless, 4),
                EPISODE / real.call("seconds", actions[:, 0].tolist()),
            )
            for _ in range(_ROUNDS)
        ]
    four, one, awake, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"voxels, {name}: {four:,.0f} steps a second, evogym {theirs:,.0f}, {four / theirs:.1f}x "
        f"(target 15x); one world alone {one / theirs:.1f}x; with no recording {awake / theirs:.1f}x; "
        f"the robot covers {10 * _WALKING.scores([walker(ground)], ground)[0]:.0f} voxels",
        flush=True,
    )
    return four / theirs


def learners(name: str, ground: str) -> None:
    theirs, agent = stable_baselines(lambda: RealCourse(Terrain(ground).world(), _BODY), 0), walker(ground)
    theirs.learn(512)
    rounds = [
        (
            8 * _WALKING.steps / seconds(lambda: [_WALKING.train(agent, ground, seed) for seed in range(8)]),
            512 / seconds(lambda: theirs.learn(512, reset_num_timesteps=False)),
        )
        for _ in range(3)
    ]
    theirs.env.close()
    ours, baseline = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"PPO, {name}: {ours:,.0f} steps a second, Stable-Baselines3 on evogym {baseline:,.0f}, "
        f"{ours / baseline:.1f}x (target 40x)",
        flush=True,
    )


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    with threadpool_limits(1):
        ratios = [simulators(*ground) for ground in GROUNDS.items()]
        print(
            f"voxels: a geometric mean of {statistics.geometric_mean(ratios):.1f}x (target 25x)", flush=True
        )
        for ground in GROUNDS.items():
            learners(*ground)


if __name__ == "__main__":
    main()
