"""Who does POET's training: this machine's processes, or a cluster's workers."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from threadpoolctl import ThreadpoolController

from ulmus.cluster.actor import WorkerActor
from ulmus.cluster.connection import Cluster
from ulmus.core.errors import Stopped
from ulmus.core.retrying import retried
from ulmus.llm_poet.local_workers import Done, Job, LocalWorkers, Workers, as_they_finish
from ulmus.run.cluster_jobs import job_pool, packed
from ulmus.run.settings import MAX_WORKERS, Placement


@contextlib.contextmanager
def open_workers(
    learner: object, placement: Placement, cluster: Cluster | None, workers: int
) -> Iterator[Workers]:
    """Open workers that hold the learner. `workers` is their default number on one machine."""
    work = (
        ClusterWorkers(learner, cluster, placement)
        if cluster
        else LocalWorkers(learner, placement.workers or workers)
    )
    with contextlib.closing(work):
        yield work


class ClusterWorkers:
    def __init__(self, held: object, cluster: Cluster, placement: Placement) -> None:
        self._pool = job_pool(packed(partial(_hold, held), cluster), cluster, placement)
        self._most = placement.workers or MAX_WORKERS
        self._threads = ThreadPoolExecutor(self._most)

    def results(self, jobs: Iterable[Job]) -> Iterator[Done]:
        def submit(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Future[Any]:
            return self._threads.submit(retried, partial(self._pool.do, function, *arguments))

        for tag, (result, node) in as_they_finish(jobs, submit, self._most):
            yield tag, result, node

    def close(self) -> None:
        self._pool.end(Stopped())
        self._threads.shutdown(cancel_futures=True)


def _hold(held: object, actor: WorkerActor) -> object:
    ThreadpoolController().limit(limits=1)  # as on one machine, so that products round alike
    return held
