"""Which individuals of a MAP-Elites run get a picture from the user's `draw`."""

from collections.abc import Iterator
from functools import partial

from ulmus.core.errors import Warn
from ulmus.core.records import Individual
from ulmus.core.task import Task
from ulmus.elites import reading
from ulmus.elites.header import Header
from ulmus.elites.own_archive import OwnArchive
from ulmus.run.log import Log
from ulmus.run.pictures import PictureWriter
from ulmus.tasks.fingerprint import fingerprint


def picture_writer(log: Log, task: Task, archive: OwnArchive | None, warn: Warn) -> PictureWriter:
    """The writer for one session. A built-in domain that has lost its subclass's `draw` gets its own back."""
    if not task.draw and not task.is_own and log.pictures_version():
        log.forget_pictures()
    shown = partial(_shown, log, len(task.seeds))
    draw_archive = archive.draw if archive and archive.draws else None
    return PictureWriter(log, warn, task.draw, fingerprint(task.draw), shown, draw_archive)


def _shown(log: Log, seeds: int) -> Iterator[Individual]:
    """The best, the elites from the best down, the seeds, and the best's line of first parents."""
    if not (one := log.best()):
        return
    yield one
    yield from reading.archive_after(len(log), Header.read(log), log)
    yield from log.individuals(seeds)
    while one.parents:
        yield (one := log.individual(one.parents[0]))
