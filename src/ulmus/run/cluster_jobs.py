"""Sets up a cluster for a run's jobs: the connection, the bundle of the user's files, and the workers."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event

from ulmus.cluster.connection import Cluster
from ulmus.cluster.mirror import File
from ulmus.cluster.pool import Need, WorkerPool
from ulmus.cluster.task_bundle import LARGEST, TaskBundle, too_much
from ulmus.core.errors import UsageError, Warn
from ulmus.core.retrying import PATIENCE
from ulmus.run.settings import Placement
from ulmus.sandbox.evaluator import model_keys
from ulmus.sandbox.evaluator.contents import contents_of

_WORTH_A_WARNING = 50 * 2**20  # bytes


def cluster_of(placement: Placement, warn: Warn, patience: float | None = None) -> Cluster | None:
    if not placement.cluster:
        return None
    return Cluster(placement.cluster, PATIENCE if patience is None else patience, warn)


def packed(
    maker: object, cluster: Cluster, folders: Iterable[Path] = (), keys: Sequence[str] = ()
) -> TaskBundle:
    """Bundle the user's work for the nodes, with the files that a task folder's evaluator would see.

    Keys in settings and launch scripts are masked. Any other file that holds a model's key is not sent.
    """
    known, withheld = model_keys.known_keys(keys), dict[Path, None]()

    def read(folder: Path) -> Iterator[File]:
        try:
            found = contents_of(folder)
        except UsageError:
            raise too_much(folder) from None
        if sum(file.st_size for file in found.files.values()) > LARGEST:
            raise too_much(folder)
        yield from (File.at(folder / name) for name in (*found.folders, *found.links) if name)
        for name in found.files:
            file = File.at(folder / name)
            content = model_keys.without_keys(name, file.content or b"", known)
            if any(key.encode(errors="replace") in content for key in known):
                withheld[file.path] = None
            else:
                yield replace(file, content=content)

    cluster.connect()
    bundle = TaskBundle.of(maker, read, folders)
    if bundle.warning:
        cluster.warn(bundle.warning)
    if withheld:
        names = ", ".join(map(os.path.relpath, list(withheld)[:10]))
        cluster.warn(f"These files hold a model's key, so the nodes do not get them: {names}.")
    if bundle.size > _WORTH_A_WARNING:
        places = ", ".join(map(str, bundle.folders))
        cluster.warn(f"Each node gets a copy of {places}, which is {bundle.size >> 20:,} MB.")
    return bundle


def job_pool(
    bundle: TaskBundle, cluster: Cluster, placement: Placement, closing: Event | None = None
) -> WorkerPool:
    return WorkerPool(
        cluster, bundle, Need(placement.job_cpus or 1, placement.job_gpus or 0), "a job", closing
    )
