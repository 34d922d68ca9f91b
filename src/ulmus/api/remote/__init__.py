"""A run's work on a cluster: evaluations, embedded models and POET's training."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ulmus.api.settings import Placement
from ulmus.api.source import Warn
from ulmus.cluster.connection import Cluster
from ulmus.cluster.mirror import File
from ulmus.cluster.parcel import Parcel
from ulmus.cluster.staff import Need, Staff
from ulmus.core.retrying import PATIENCE
from ulmus.sandbox.workshop.copy import TaskCopy

_WORTH_TELLING = 50 * 2**20  # bytes


def cluster_of(placement: Placement, warn: Warn, patience: float | None = None) -> Cluster | None:
    if not placement.cluster:
        return None
    return Cluster(placement.cluster, PATIENCE if patience is None else patience, warn)


def staff_for(
    maker: object,
    cluster: Cluster,
    placement: Placement,
    folders: Iterable[Path] = (),
    keys: Sequence[str] = (),
) -> Staff:
    """For the user's own work. What travels of a folder is what a task folder's evaluator would see."""

    def read(folder: Path) -> Iterator[File]:
        copy = TaskCopy.of(folder, keys)
        if masked := copy.masked():
            names = ", ".join(os.path.relpath(path, folder) for path in masked[:10])
            cluster.warn(f"What looks like a key is masked in the nodes' copy of {names}.")
        return (File.at(path, copy.without_keys) for path in (*copy.copied, *copy.linked))

    cluster.connect()
    parcel = Parcel.of(maker, read, folders)
    if parcel.size > _WORTH_TELLING:
        places = ", ".join(map(str, parcel.folders))
        cluster.warn(f"Each node gets a copy of {places}, which is {parcel.size >> 20:,} MB.")
    return Staff(cluster, parcel, Need(placement.job_cpus or 1, placement.job_gpus or 0), "a job")
