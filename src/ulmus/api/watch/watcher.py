"""One run's folder, followed through whatever becomes of it."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from ulmus.api.stored import is_poet
from ulmus.api.watch.elites import ElitesScene
from ulmus.api.watch.scene import Scene
from ulmus.core.errors import UlmusError
from ulmus.core.orders import Order, Ruling
from ulmus.core.records import Individual
from ulmus.core.seeding import digest
from ulmus.report.failures import Failures
from ulmus.runs.database import NotStarted, has_log
from ulmus.runs.folder import is_live
from ulmus.runs.inbox import Inbox
from ulmus.runs.poet_log import PoetLog

_PAGE = 250
_STRIDE = 4000  # individuals that are searched for failures at one go


class Watcher:
    """Any thread may call any method. No connection stays open, so a run can start, end or be replaced."""

    epoch: str  # changes if another run takes the folder
    rulings: list[Ruling]
    _scene: Scene | None
    _failures: Failures
    _searched: int

    def __init__(self, folder: Path) -> None:
        self.folder, self.inbox = folder, Inbox(folder)
        self._lock = threading.RLock()
        self._forget("")

    @property
    def live(self) -> bool:
        with self._lock:
            return is_live(self.folder)

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[Scene, PoetLog]]:
        if not has_log(self.folder):
            raise NotStarted(self.folder)
        with self._lock, PoetLog(self.folder) as log:
            if not (header := log.header()):
                raise NotStarted(self.folder)
            # No two runs take the same time to score their first seeds.
            began = log.first_round() if is_poet(header) else log.spend(0).seconds
            if (epoch := digest(is_poet(header), began)[:12]) != self.epoch or not self._scene:
                self._forget(epoch)
                self._scene = _scene_for(header)
            try:
                self._scene.catch_up(log, header)
                self.rulings += log.rulings(len(self.rulings))
            except (LookupError, TypeError, ValueError):
                raise UlmusError(f"The log in {self.folder} is damaged: a record cannot be read.") from None
            yield self._scene, log

    def failures(self) -> tuple[Failures, bool]:
        """And whether that is all of them. If not, ask again."""
        with self.opened() as (scene, log):
            stop = min(self._searched + _STRIDE, scene.standing.count)
            self._failures.add(scene.individuals(log, self._searched, stop))
            self._searched = stop
            return self._failures, stop == scene.standing.count

    def newest_first(self) -> Iterator[Individual]:
        """Other threads get a turn between its pages."""
        with self.opened() as (scene, _):
            count = scene.standing.count
        for stop in range(count, 0, -_PAGE):
            with self.opened() as (scene, log):
                page = list(scene.individuals(log, max(0, stop - _PAGE), stop))
            yield from reversed(page)

    def check(self, order: Order) -> None:
        with self.opened() as (scene, log):
            scene.check(log, order)

    def _forget(self, epoch: str) -> None:
        self.epoch, self.rulings, self._scene = epoch, [], None
        self._failures, self._searched = Failures(), 0


def _scene_for(header: str) -> Scene:
    if not is_poet(header):
        return ElitesScene()
    from ulmus.api.watch.pairs import PairsScene

    return PairsScene()
