"""A pyribs archive as the archive of a run. The task is to reach every point with a smoothly bent arm.

This needs pyribs and no model: pip install ribs, and then python examples/pyribs_archive.py
"""

import numpy as np
from ribs.archives import GridArchive

import ulmus

SEED = "def angles():\n    return [0.5, -0.5, 0.5, -0.5, 0.5, -0.5]\n"


def score(program):
    angles = np.array(program.call("angles"), dtype=float)
    tip = np.exp(1j * angles.cumsum()).mean()
    return ulmus.Score(1 / (1 + angles.std()), {"x": tip.real, "y": tip.imag})


class Ribs(ulmus.Archive):
    """Lets pyribs decide whom to keep. The solution that pyribs stores is the individual's id."""

    def __init__(self, ribs):
        self.ribs, self.members = ribs, {}

    def add(self, individual):
        measures = [individual.measures["x"], individual.measures["y"]]
        was_occupied, rival = self.ribs.retrieve_single(measures)
        if not self.ribs.add_single([individual.id], individual.fitness, measures)["status"]:
            return [individual]
        self.members[individual.id] = individual
        return [self.members.pop(int(rival["solution"][0]))] if was_occupied else []

    def draw(self, axes):
        elites = self.ribs.data()
        axes.figure.colorbar(axes.scatter(*elites["measures"].T, c=elites["objective"]), label="objective")


if __name__ == "__main__":
    grid = GridArchive(solution_dim=1, dims=[20, 20], ranges=[(-1, 1), (-1, 1)])
    settings = {"operator": "jitter", "measures": {"y": (-1, 1, 20), "x": (-1, 1, 20)}, "budget": 2000}
    result = ulmus.evolve(score, [SEED], archive=Ribs(grid), out="runs/pyribs", **settings)
    print(f"pyribs has {len(grid)} elites, with a QD score of {grid.stats.qd_score:.1f}.")
    print(f"Ulmus counts {result.progress.niches} and {result.progress.qd_score:.1f}. See {result.report()}")
