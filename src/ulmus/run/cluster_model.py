"""Runs an embedded model on a cluster, with a copy on each GPU or else each node. A batch is never split."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import methodcaller
from pathlib import Path
from threading import Event
from typing import Any

from ulmus import models
from ulmus.cluster.actor import WorkerActor
from ulmus.cluster.connection import Cluster
from ulmus.cluster.mirror import File
from ulmus.cluster.pool import Need, WorkerPool
from ulmus.cluster.task_bundle import LARGEST, TaskBundle
from ulmus.core.model import Model, Reply, Request, Traits
from ulmus.core.retrying import retried
from ulmus.models.spec import ModelSpec
from ulmus.sandbox.evaluator.contents import source_files


class ClusterModel(Traits):
    in_cluster = True

    def __init__(self, cluster: Cluster, spec: ModelSpec, gpus: float | None) -> None:
        cluster.connect()
        if gpus is None:
            gpus = float(any(node.gpus for node in cluster.nodes))
        folder = Path(spec.name.removeprefix("hf:")).expanduser().resolve()
        travels = folder.is_dir() and sum(path.stat().st_size for path in _files(folder)) <= LARGEST
        maker = partial(_load, folder if folder.is_dir() else spec.name.removeprefix("hf:"), spec.dtype)
        bundle = TaskBundle.of(maker, _read, [folder] * travels)
        self._cluster, self._pool = cluster, WorkerPool(cluster, bundle, Need(gpus=gpus), spec.name)
        traits, self._hardware = self._do(_introduce)[0]
        super().__init__(**vars(traits) | {"name": spec.name})

    def overflow(self, request: Request) -> str | None:
        problem: str | None = self._do(methodcaller("overflow", request))[0]
        return problem

    def dollars(self, prompt_tokens: int, tokens: int) -> float:
        return 0.0

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        (replies, hardware), node = self._do(_generate, requests, cancel=cancel)
        if hardware != self._hardware:
            self._cluster.warn(
                f"{self.name} runs on {self._hardware}, and on {hardware} at {node}. They round differently, "
                "so this run will not repeat from its seed. It can still be resumed and replayed."
            )
        return list(replies)

    def _do(self, function: Callable[..., Any], *arguments: object, cancel: Event | None = None) -> Any:
        return retried(partial(self._pool.do, function, *arguments, cancel=cancel))


def _files(folder: Path) -> list[Path]:
    return [path for path in source_files(folder) if path.parent == folder]


def _read(folder: Path) -> Iterator[File]:
    """Read a model's files through any links, since the Hub's cache is made of them."""
    return (File(path, path.stat().st_mode, path.read_bytes()) for path in _files(folder))


def _load(name: Path | str, dtype: str | None, actor: WorkerActor) -> Model:
    os.environ.pop("OMP_NUM_THREADS", None)  # which Ray sets to 1 for a worker that asks for no CPU
    return models.load_model(ModelSpec.model_validate({"name": f"hf:{name}", "dtype": dtype}), actor.warn)


def _hardware() -> str:
    from ulmus.models.embedded.hardware import detect

    return detect().label


def _introduce(model: Model) -> tuple[Traits, str]:
    return Traits.of(model), _hardware()


def _generate(model: Model, requests: Sequence[Request]) -> tuple[list[Reply], str]:
    return model.generate(requests, Event()), _hardware()
