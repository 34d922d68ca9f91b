"""The paper's evaluation: on each terrain, POET's best score against the best of some runs of PPO alone."""

import contextlib
import io
import math
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from ulmus.core.errors import UsageError, unknown
from ulmus.core.machine import cores
from ulmus.core.seeding import stream
from ulmus.llm_poet.figures import draw_gains, draw_gallery
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import Agent, Pair, PoetState, Training
from ulmus.llm_poet.ppo_alone.files import write_gains
from ulmus.llm_poet.ppo_alone.gains import Gain, Gains
from ulmus.llm_poet.result import PoetResult
from ulmus.llm_poet.settings import PoetHeader, PoetSettings
from ulmus.llm_poet.terrains.artist import TerrainArtist
from ulmus.llm_poet.terrains.walking import Walking
from ulmus.llm_poet.trainer import Trainer
from ulmus.llm_poet.workers import open_workers
from ulmus.report.drawing import styled
from ulmus.report.meter import Meter
from ulmus.run.cluster_jobs import cluster_of
from ulmus.run.folder import reserved
from ulmus.run.run_files import write_run_file
from ulmus.run.settings import OWN, Placement

_MATCHES = "pair", "lineage"


def compare(
    folder: Path, match: str, terrains: int | None, controls: int, placement: Placement, meter: Meter
) -> Gains:
    """Train controls by PPO alone, and give POET's gains. Training that is logged is not repeated."""
    if (match := match.strip().lower()) not in _MATCHES:
        raise unknown("choice of --match", match, _MATCHES)
    PoetResult(folder)  # it has to be one, before it is claimed
    with reserved(folder), PoetLog(folder, write=True) as log:
        header, state, digest = PoetHeader.read(log), PoetState(log.rounds()), PoetResult(folder).digest
        pairs = _sample(state, header.settings, folder)[:terrains]
        learner = Walking(header.settings.robot, header.settings.updates)
        stages = {pair.id: _stages(pair, match) for pair in sorted(pairs, key=lambda pair: pair.id)}
        steps = {id: sum(lengths) * learner.steps for id, lengths in stages.items()}
        meter.keep(f"Controls: {controls * len(pairs):,}, of {controls * sum(steps.values()):,} steps in all")
        with (
            cluster_of(placement, meter.warn) or contextlib.nullcontext() as cluster,
            open_workers(learner, placement, cluster, cores()) as workers,
        ):
            best = _controls(Trainer(log, workers), state, stages, controls, header.settings.seed, meter)
        rows = [Gain(id=id, steps=steps[id], poet=state.pairs[id].best, controls=best[id]) for id in stages]
        write_gains(log.folder, gains := Gains(digest=digest, match=match, terrains=rows))
    with styled():
        figures = {
            "figure6": draw_gallery(state, TerrainArtist()),
            f"figure7-{match}": draw_gains({f"with the {match}'s steps": gains.differences}),
        }
        for name, figure in figures.items():
            figure.savefig(picture := io.BytesIO(), format="png")
            write_run_file(log.folder, f"{name}.png", picture.getvalue())
    return gains


def _sample(state: PoetState, settings: PoetSettings, folder: Path) -> list[Pair]:
    """The pairs whose terrains the generator made and an agent trained on, in a random order."""
    if settings.learner == OWN:
        raise UsageError(f"The run in {folder} has a learner of its own, so PPO is no control for it.")
    if state.iteration < settings.iterations:
        raise UsageError(
            f"The run in {folder} is at iteration {state.iteration} of {settings.iterations}. Finish it."
        )
    if not (
        pairs := [one for one in state.pairs.values() if one.trained and state.environments[one.id].parents]
    ):
        raise UsageError(f"The run in {folder} has trained on no new terrain. Extend it with --iterations.")
    return sorted(pairs, key=lambda pair: stream(settings.seed, pair.id, "sample").random())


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
