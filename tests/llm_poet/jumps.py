"""A tiny pair for POET: an environment is a bar's height, and an agent is how high it jumps."""

import time
from dataclasses import dataclass
from pathlib import Path
from random import Random

import ulmus

SCHEDULE = {"iterations": 40, "population": 3, "transfer_every": 2, "reproduce_every": 4, "children": 4}


def shift(height, rng):
    if rng.random() < 0.1:
        raise ulmus.CandidateError("the bar broke")
    return f"{float(height) + rng.uniform(-2, 9):.2f}"


@dataclass(frozen=True)
class Jumper:
    """It gains most from a bar a little above it. Calls are noted, and slowed, if a journal is there."""

    def train(self, agent, environment, seed):
        if Path("journal").exists():
            with open("journal", "a") as file:
                file.write(f"{seed}\n")
            time.sleep(0.004)
        reach = float(agent["reach"]) if agent else 0.0
        return {
            "reach": reach + Random(seed).uniform(-0.3, 1) / (1 + abs(float(environment) - reach - 1) / 3)
        }

    def score(self, agent, environment):
        return float(agent["reach"]) - float(environment)


def poet(out="run", **settings):
    defaults = {"generator": shift, "learner": Jumper(), "seeds": ["0"], "criterion": (-3, 0), "ready": 0}
    return ulmus.poet(out=out, **defaults | SCHEDULE | {"workers": 1, "progress": False} | settings)
