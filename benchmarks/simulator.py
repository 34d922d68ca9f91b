"""The Sodarace simulator beside Box2D, on 200 evolved walkers, one core each."""

import statistics
import time
from collections.abc import Callable

import numpy as np
from scipy.stats import spearmanr

from benchmarks import box2d_trial
from benchmarks.evolved import evolved
from ulmus.domains.sodarace.body import read_body
from ulmus.physics.sodarace import distance, trial
from ulmus.physics.terrain import TERRAINS, Terrain
from ulmus.physics.walker import Walker

ROUNDS = 3


def timed(
    run: Callable[[Walker, Terrain], np.ndarray], walkers: list[Walker], terrain: Terrain
) -> tuple[float, list[float]]:
    started = time.perf_counter()
    scores = [distance(run(walker, terrain)) for walker in walkers]
    return time.perf_counter() - started, scores


def main() -> None:
    walkers = [read_body(child.data).walker() for child in evolved()[-200:]]
    for name, terrain in TERRAINS.items():
        rounds = [[timed(run, walkers, terrain) for run in (trial, box2d_trial.trial)] for _ in range(ROUNDS)]
        ours, theirs = (
            statistics.median(seconds for seconds, _ in side) for side in zip(*rounds, strict=True)
        )
        agreement = spearmanr(rounds[0][0][1], rounds[0][1][1]).statistic
        print(
            f"simulator, {name}: {ours / len(walkers) * 1e3:.2f} ms a walker, "
            f"Box2D: {theirs / len(walkers) * 1e3:.1f} ms, {theirs / ours:.1f}x (target 15x); "
            f"rank correlation {agreement:.4f} (target 0.99)",
            flush=True,
        )


if __name__ == "__main__":
    main()
