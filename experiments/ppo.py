"""Our PPO beside Stable-Baselines3's, for the same steps; and our policies on Evolution Gym."""

import argparse
import sys
import tempfile
from pathlib import Path

import loky
import numpy as np
import torch
from study import interval, table
from threadpoolctl import threadpool_limits

sys.path.append(str(Path(__file__).parents[1]))

import ulmus
from benchmarks.evogym_course import RealCourse, episode, stable_baselines
from ulmus import VoxelEnv
from ulmus.llm_poet.pairs import Arrays
from ulmus.llm_poet.policy import Policy
from ulmus.llm_poet.terrains.terrain import Terrain
from ulmus.llm_poet.terrains.walking import ROBOT, Walking, lengths
from ulmus.physics.voxels.world import World

_WALKING = Walking(None, updates=4)
_GROUND = "H" * 100
_EVERY = 5  # iterations between scores


def on_evolution_gym(agent: Arrays, ground: str) -> float:
    policy = Policy(agent)
    with RealCourse(Terrain(ground).world(), World.of(ROBOT).robot()) as real:
        return episode(real, lambda seen: lengths(policy.act(seen)))


def ours(seed: int, iterations: int) -> tuple[list[float], float]:
    """Its scores, and that of the best agent on Evolution Gym."""
    agents = [None]
    with threadpool_limits(1):
        for iteration in range(iterations):
            agents.append(_WALKING.train(agents[-1], _GROUND, seed * iterations + iteration))
        scores = _WALKING.scores(scored := agents[_EVERY::_EVERY], _GROUND)
    return scores, on_evolution_gym(scored[scores.index(max(scores))], _GROUND)


def theirs(seed: int, iterations: int) -> list[float]:
    torch.set_num_threads(1)
    world = Terrain(_GROUND).world().grid()
    model, scores = stable_baselines(lambda: VoxelEnv(world), seed), []

    def act(seen: object) -> object:
        return lengths(model.predict(model.env.normalize_obs(seen), deterministic=True)[0])

    for _ in range(iterations // _EVERY):
        model.learn(_EVERY * _WALKING.steps, reset_num_timesteps=False)
        scores.append(episode(VoxelEnv(world), act))
    return scores


def elsewhere(folder: Path) -> None:
    """The run has the usual robot. Weights that are off by a millionth show how much rounding alone does."""
    rows, rng = [], np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as agents:
        (run := ulmus.open_run(folder)).export(agents, "agents")
        for one in run.archive:
            first = (agent := dict(np.load(f"{agents}/{one.id}.npz")))["actor0"]
            twins = [agent | {"actor0": first * rng.normal(1, 1e-6, first.shape)} for _ in range(20)]
            near = _WALKING.scores(twins, one.genome)
            scores = one.fitness, on_evolution_gym(agent, one.genome), min(near), np.mean(near), max(near)
            rows.append([one.id, *(f"{score:.2f}" for score in scores)])
    table(["Terrain", "Here", "On Evolution Gym", "Twins: least", "mean", "most"], rows)


def learners(seeds: int, iterations: int) -> None:
    pool, jobs = loky.get_reusable_executor(), (range(seeds), [iterations] * seeds)
    own, real = zip(*pool.map(ours, *jobs), strict=True)
    changes = [score / max(run) - 1 for run, score in zip(own, real, strict=True)]
    print(f"On Evolution Gym, the best agents' scores change by {min(changes):+.1%} to {max(changes):+.1%}")
    table(
        ["PPO", "Mean score", "Best score"],
        (
            [who, interval([sum(run) / len(run) for run in runs]), interval(list(map(max, runs)))]
            for who, runs in (("Ours", own), ("Stable-Baselines3", list(pool.map(theirs, *jobs))))
        ),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=50, help=f"of {_WALKING.steps} steps")
    parser.add_argument("--seeds", type=int, default=15)
    parser.add_argument("--run", type=Path, help="instead, play the best agents of this POET run")
    if (flags := parser.parse_args()).run:
        elsewhere(flags.run)
    else:
        learners(flags.seeds, flags.iterations)
