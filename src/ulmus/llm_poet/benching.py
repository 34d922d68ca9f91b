"""Opening a finished run of soft robots, to train and score more agents in its log."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ulmus.core.errors import UsageError, Warn
from ulmus.core.machine import cores
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.pairs import PoetState
from ulmus.llm_poet.result import PoetResult
from ulmus.llm_poet.settings import PoetHeader, PoetSettings
from ulmus.llm_poet.terrains.walking import Walking
from ulmus.llm_poet.trainer import Trainer
from ulmus.llm_poet.workers import open_workers
from ulmus.run.cluster_jobs import cluster_of
from ulmus.run.folder import reserved
from ulmus.run.settings import Placement


@dataclass(frozen=True)
class Bench:
    folder: Path
    settings: PoetSettings
    state: PoetState
    digest: str
    learner: Walking
    trainer: Trainer


@contextlib.contextmanager
def open_bench(folder: Path, placement: Placement, warn: Warn) -> Iterator[Bench]:
    PoetResult(folder)  # it has to be one, before it is claimed
    with reserved(folder), PoetLog(folder, write=True) as log:
        settings, state = PoetHeader.read(log).settings, PoetState(log.rounds())
        if not settings.on_terrains:
            raise UsageError(
                f"The run in {folder} has environments of its own. These tests are for the soft robots."
            )
        if state.iteration < settings.iterations:
            raise UsageError(
                f"The run in {folder} is at iteration {state.iteration} of {settings.iterations}. Finish it."
            )
        learner = Walking(settings.robot, settings.updates)
        with (
            cluster_of(placement, warn) or contextlib.nullcontext() as cluster,
            open_workers(learner, placement, cluster, cores()) as workers,
        ):
            yield Bench(
                log.folder,
                settings,
                state,
                PoetResult(folder).digest,
                learner,
                Trainer(log, workers, learner),
            )
