"""The controls: one PPO agent on random terrains and one on level ground, each with all of a run's steps."""

from collections.abc import Callable, Sequence
from random import Random
from statistics import fmean

from ulmus.core.seeding import stream
from ulmus.llm_poet.pairs import Agent
from ulmus.llm_poet.terrains.cppn import Cppn
from ulmus.llm_poet.terrains.generators import level_ground
from ulmus.llm_poet.terrains.sketches import Plan
from ulmus.llm_poet.trainer import Trainer
from ulmus.report.meter import Meter

RANDOM, LEVEL = "PPO on random terrains", "PPO on level ground"

_STAGE = 32  # iterations, after which an agent is kept
_CANDIDATES = 16  # of the kept agents, spread over the second half of the training
_VALIDATION = 16  # random terrains on which those are compared


def random_cppn(width: int, rng: Random) -> str:
    network = Cppn()
    for _ in range(rng.randint(1, 8)):
        network = network.mutated(rng)
    return network.draw(width).text


def _random_terrain(width: int, rng: Random) -> str:
    """A terrain of the generator `cppn` or `code`. The test has the plans that are held out."""
    if rng.random() < 0.5:
        return random_cppn(width, rng)
    while (plan := Plan.random(rng)).held_out:
        pass
    return plan.draw(width, rng).text


def ranked(trainer: Trainer, agents: Sequence[Agent], terrains: Sequence[str]) -> list[Agent]:
    """The agents, with the best on these terrains first."""
    scores = trainer.table(agents := list(dict.fromkeys(agents)), terrains)
    return sorted(agents, key=lambda agent: -fmean(scores[agents.index(agent)]))


def train_controls(
    trainer: Trainer, iterations: int, width: int, seed: int, meter: Meter
) -> dict[str, list[Agent]]:
    """Some late agents of each control, with the best on its own kind of ground first.

    PPO's scores swing, and POET keeps each pair's best agent. So a control may keep an earlier one too.
    """
    level = level_ground(width).genome
    grounds: dict[str, Callable[[Random], str]] = {
        RANDOM: lambda rng: _random_terrain(width, rng),
        LEVEL: lambda rng: level,
    }
    kept: dict[str, list[Agent]] = {name: [] for name in grounds}
    for start in range(0, iterations, _STAGE):
        lessons = []
        for name, ground in grounds.items():
            rngs = (stream(seed, at, name) for at in range(start, min(start + _STAGE, iterations)))
            lessons.append(
                (kept[name][-1] if start else None, [(ground(rng), rng.getrandbits(32)) for rng in rngs])
            )
        for name, agent in zip(grounds, trainer.teach(lessons), strict=True):
            kept[name].append(agent)
        meter.count("plain PPO, iteration", min(start + _STAGE, iterations), iterations)
    best = {}
    for name, ground in grounds.items():
        late = kept[name][len(kept[name]) // 2 :]
        terrains = dict.fromkeys(ground(stream(seed, at, "validation")) for at in range(_VALIDATION))
        best[name] = ranked(trainer, late[:: -max(1, len(late) // _CANDIDATES)], list(terrains))
    return best
