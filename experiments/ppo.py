"""Our PPO beside Stable-Baselines3's, for the same steps; and our policies on Evolution Gym."""

import argparse
import sys
from pathlib import Path

import loky
import torch
from study import interval, table
from threadpoolctl import threadpool_limits

sys.path.append(str(Path(__file__).parents[1]))

from benchmarks.evogym_course import RealCourse, episode, stable_baselines
from benchmarks.voxels import GROUNDS
from ulmus import VoxelEnv
from ulmus.domains.terrains.terrain import Terrain
from ulmus.domains.terrains.walking import ROBOT, Walking, lengths
from ulmus.physics.voxels.world import World
from ulmus.training.policy import Policy

_WALKING = Walking(None, updates=4)
_EVERY = 5  # iterations between scores


def ours(ground: str, seed: int, iterations: int) -> tuple[list[float], float]:
    """Its scores, and that of the best agent on Evolution Gym."""
    agents = [None]
    with threadpool_limits(1):
        for iteration in range(iterations):
            agents.append(_WALKING.train(agents[-1], ground, seed * iterations + iteration))
        scores = _WALKING.scores(scored := agents[_EVERY::_EVERY], ground)
    best = Policy(scored[scores.index(max(scores))])
    with RealCourse(Terrain(ground).world(), World.of(ROBOT).robot()) as real:
        return scores, episode(real, lambda seen: lengths(best.act(seen)))


def theirs(ground: str, seed: int, iterations: int) -> list[float]:
    torch.set_num_threads(1)
    world = Terrain(ground).world().grid()
    model, scores = stable_baselines(lambda: VoxelEnv(world), seed), []

    def act(seen: object) -> object:
        return lengths(model.predict(model.env.normalize_obs(seen), deterministic=True)[0])

    for _ in range(iterations // _EVERY):
        model.learn(_EVERY * _WALKING.steps, reset_num_timesteps=False)
        scores.append(episode(VoxelEnv(world), act))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=50, help=f"of {_WALKING.steps} steps")
    parser.add_argument("--seeds", type=int, default=5)
    flags, pool, rows = parser.parse_args(), loky.get_reusable_executor(), []
    for name in ("flat", "hilly"):
        jobs = [GROUNDS[name]] * flags.seeds, range(flags.seeds), [flags.iterations] * flags.seeds
        own, real = zip(*pool.map(ours, *jobs), strict=True)
        for who, runs in (("Ours", own), ("Stable-Baselines3", list(pool.map(theirs, *jobs)))):
            means, bests = [sum(run) / len(run) for run in runs], [max(run) for run in runs]
            rows.append([name, who, interval(means), interval(bests)])
        pairs = ", ".join(f"{max(run):.2f} and {score:.2f}" for run, score in zip(own, real, strict=True))
        print(
            f"{name}, each best agent here and on Evolution Gym: {pairs}; there {interval(real)}", flush=True
        )
    table(["Ground", "PPO", "Mean score", "Best score"], rows)


if __name__ == "__main__":
    main()
