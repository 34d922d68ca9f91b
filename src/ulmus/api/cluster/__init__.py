"""A run's work on a cluster: evaluations and embedded models, and what POET's training shares with them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from threading import Event

from ulmus.api.settings import Placement
from ulmus.cluster.connection import Cluster
from ulmus.cluster.mirror import File
from ulmus.cluster.parcel import LARGEST, Parcel, too_much
from ulmus.cluster.pool import Need, WorkerPool
from ulmus.core.errors import UsageError, Warn
from ulmus.core.retrying import PATIENCE
from ulmus.sandbox.workshop.copy import TaskCopy

_WORTH_TELLING = 50 * 2**20  # bytes


def cluster_of(placement: Placement, warn: Warn, patience: float | None = None) -> Cluster | None:
    if not placement.cluster:
        return None
    return Cluster(placement.cluster, PATIENCE if patience is None else patience, warn)


def packed(maker: object, cluster: Cluster, folders: Iterable[Path] = (), keys: Sequence[str] = ()) -> Parcel:
    """The user's own work. What travels of a folder is what a task folder's evaluator would see."""
    masked: dict[Path, None] = {}

    def read(folder: Path) -> Iterator[File]:
        try:
            copy = TaskCopy.of(folder, keys)
        except UsageError:
            raise too_much(folder) from None
        for path in (*copy.copied, *copy.linked):
            if not path.is_symlink() and path.stat().st_size > LARGEST:
                raise too_much(folder)
            yield (file := File.at(path, copy.without_keys))
            if file != File.at(path):
                masked[path] = None

    cluster.connect()
    parcel = Parcel.of(maker, read, folders)
    if parcel.warning:
        cluster.warn(parcel.warning)
    if masked:
        names = ", ".join(map(os.path.relpath, list(masked)[:10]))
        cluster.warn(f"What looks like a key is masked in the nodes' copy of {names}.")
    if parcel.size > _WORTH_TELLING:
        places = ", ".join(map(str, parcel.folders))
        cluster.warn(f"Each node gets a copy of {places}, which is {parcel.size >> 20:,} MB.")
    return parcel


def job_pool(
    parcel: Parcel, cluster: Cluster, placement: Placement, closing: Event | None = None
) -> WorkerPool:
    return WorkerPool(
        cluster, parcel, Need(placement.job_cpus or 1, placement.job_gpus or 0), "a job", closing
    )
