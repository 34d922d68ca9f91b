"""Novelty search (Lehman and Stanley 2011), which needs no model: python examples/novelty_search.py

A walker starts in a cup that opens away from its goal, so a search that follows fitness stays trapped.
"""

import math
from statistics import fmean

import ulmus

GOAL = (0, 6)
TASK = {"seeds": ["0 0 0 0 0 0"], "language": "text", "measures": {"y": (-8, 8), "x": (-8, 8)}, "offset": -17}


def score(text):
    x, y, moves = 0.0, 0.0, [max(-9, min(float(word), 9)) / 50 for word in text.split()]
    for dx, dy in zip(moves[::2], moves[1::2], strict=True):
        for _ in range(50):
            is_wall = y + dy > -1 and 2 < max(abs(x + dx), y + dy) < 2.5
            x, y = (x, y) if is_wall or max(abs(x + dx), abs(y + dy)) > 8 else (x + dx, y + dy)
    return ulmus.Score(-math.dist((x, y), GOAL), {"x": x, "y": y})


def nudge(parents, brief, rng):
    return " ".join(f"{rng.gauss(float(word), 1):.2f}" for word in parents[0].genome.split())


class Novelty(ulmus.Archive):
    """Ignores fitness. It admits a walker that ends far enough from others, and breeds from the loneliest."""

    def __init__(self, threshold=0.8, neighbours=5):
        self.threshold, self.neighbours, self.members = threshold, neighbours, {}

    def add(self, individual):
        end = individual.measures["x"], individual.measures["y"]
        if end in self.members or (self.members and self.novelty(end) < self.threshold):
            return [individual]
        self.members[end] = individual
        return []

    def sample(self, rng):
        return self.members[max(rng.choices(list(self.members), k=10), key=self.novelty)]

    def novelty(self, end):
        return fmean(sorted(math.dist(end, other) for other in self.members)[: self.neighbours])

    def draw(self, axes):
        axes.plot([-2.25, -2.25, 2.25, 2.25], [-1, 2.25, 2.25, -1], "k", *GOAL, "r*")
        axes.scatter(*zip(*self.members, strict=True), s=8)


if __name__ == "__main__":
    for name, archive in (("fitness", "population"), ("novelty", Novelty())):
        result = ulmus.evolve(score, **TASK, operator=nudge, archive=archive, budget=2000, window=16)
        print(f"By {name}, the best ends {-result.best.fitness:.2f} from the goal: {result.report()}")
