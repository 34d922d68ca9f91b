"""The paper's evaluation: on each terrain, POET's best score against the best of some runs of PPO alone."""

import io
import math
from collections.abc import Mapping
from itertools import count

from ulmus.core.errors import UsageError, unknown
from ulmus.core.seeding import stream
from ulmus.llm_poet.achievement import new_pairs
from ulmus.llm_poet.benching import Bench
from ulmus.llm_poet.figures import draw_gains, draw_gallery
from ulmus.llm_poet.pairs import Agent, Pair, PoetState, Training
from ulmus.llm_poet.ppo_alone.files import write_gains
from ulmus.llm_poet.ppo_alone.gains import Gain, Gains
from ulmus.llm_poet.terrains.artist import TerrainArtist
from ulmus.llm_poet.trainer import Trainer
from ulmus.report.drawing import styled
from ulmus.report.meter import Meter
from ulmus.run.run_files import write_run_file

_MATCHES = "pair", "lineage"


def checked_match(match: str) -> str:
    if (match := match.strip().lower()) not in _MATCHES:
        raise unknown("choice of --match", match, _MATCHES)
    return match


def compare(bench: Bench, match: str, terrains: int | None, controls: int, meter: Meter) -> Gains:
    """Train controls by PPO alone, and give POET's gains. Training that is logged is not repeated."""
    state, pairs = bench.state, sample(bench)[:terrains]
    stages = {pair.id: _stages(pair, match) for pair in sorted(pairs, key=lambda pair: pair.id)}
    steps = {id: sum(lengths) * bench.learner.steps for id, lengths in stages.items()}
    meter.keep(f"Controls: {controls * len(pairs):,}, of {controls * sum(steps.values()):,} steps in all")
    best = _controls(bench.trainer, state, stages, controls, bench.settings.seed, meter)
    rows = [Gain(id=id, steps=steps[id], poet=state.pairs[id].best, controls=best[id]) for id in stages]
    write_gains(bench.folder, gains := Gains(digest=bench.digest, match=match, terrains=rows))
    with styled():
        figures = {
            "figure6": draw_gallery(state, TerrainArtist()),
            f"figure7-{match}": draw_gains({f"with the {match}'s steps": gains.differences}),
        }
        for name, figure in figures.items():
            figure.savefig(picture := io.BytesIO(), format="png")
            write_run_file(bench.folder, f"{name}.png", picture.getvalue())
    return gains


def sample(bench: Bench) -> list[Pair]:
    """The pairs whose terrains the generator made and an agent trained on, in a random order."""
    if not (pairs := [one for one in new_pairs(bench.state) if one.trained]):
        raise UsageError(
            f"The run in {bench.folder} has trained on no new terrain. Extend it with --iterations."
        )
    return sorted(pairs, key=lambda pair: stream(bench.settings.seed, pair.id, "sample").random())


def _stages(pair: Pair, match: str) -> tuple[int, int]:
    """The iterations of a control's two stages: the pair's own, and then the rest of its lineage's."""
    return pair.trained, max(0, pair.lineage - pair.trained) * (match == "lineage")


def _controls(
    trainer: Trainer,
    state: PoetState,
    stages: Mapping[int, tuple[int, int]],
    each: int,
    seed: int,
    meter: Meter,
) -> dict[int, list[float]]:
    """The best score of each control, by terrain."""
    rngs = {(id, number): stream(seed, id, f"control {number}") for id in stages for number in range(each)}
    agents: dict[tuple[int, int], Agent | None] = dict.fromkeys(rngs)
    best = {id: [-math.inf] * each for id in stages}
    done, total = count(1), each * sum(bool(length) for both in stages.values() for length in both)
    for stage in range(2):
        trainings = {
            key: Training(agents[key], state.environments[key[0]].genome, seeds)
            for key, rng in rngs.items()
            if (seeds := tuple(rng.getrandbits(32) for _ in range(stages[key[0]][stage])))
        }
        outcomes = trainer.train(list(trainings.values()), lambda: meter.count("training", next(done), total))
        for (id, number), outcome in zip(trainings, outcomes, strict=True):
            agents[id, number], best[id][number] = outcome.last, max(best[id][number], *outcome.scores)
    return best
