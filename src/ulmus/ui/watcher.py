"""Follows the log in one run's folder, while the run starts, grows, ends or is replaced by another."""

import contextlib
import threading
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ulmus.core.commands import Command, LoggedCommand
from ulmus.core.errors import UlmusError
from ulmus.core.records import Individual
from ulmus.core.seeding import digest
from ulmus.elites.view import ElitesView
from ulmus.llm_poet.log import PoetLog
from ulmus.report.failures import Failures
from ulmus.run.database import NotStarted, has_log
from ulmus.run.folder import is_live
from ulmus.run.header import is_poet
from ulmus.run.inbox import Inbox
from ulmus.run.view import RunView
from ulmus.ui.individual_filter import IndividualFilter

_PAGE = 250
_STRIDE = 4000  # individuals that are searched for failures at one go


class Watcher:
    """Keeps a view of a run up to date, for any thread. It holds no connection open between calls."""

    epoch: str  # changes if another run takes the folder
    logged_commands: list[LoggedCommand]
    _run_view: RunView[PoetLog] | None
    _failures: Failures
    _searched: int

    def __init__(self, folder: Path) -> None:
        self.folder, self.inbox = folder, Inbox(folder)
        self._lock = threading.RLock()
        self._listed: tuple[object, int, list[Individual]] = None, 0, []  # the last list, and of how many
        self._forget("")

    @property
    def live(self) -> bool:
        with self._lock:
            return is_live(self.folder)

    @contextlib.contextmanager
    def opened(self) -> Iterator[tuple[RunView[PoetLog], PoetLog]]:
        if not has_log(self.folder):
            raise NotStarted(self.folder)
        with self._lock, PoetLog(self.folder) as log:
            if not (header := log.header()):
                raise NotStarted(self.folder)
            # No two runs take the same time to score their first seeds.
            began = log.first_round() if is_poet(header) else log.spend(0).seconds
            if (epoch := digest(is_poet(header), began)[:12]) != self.epoch or not self._run_view:
                self._forget(epoch)
                self._run_view = _view_for(header)
            try:
                self._run_view.catch_up(log, header)
                self.logged_commands += log.logged_commands(len(self.logged_commands))
            except (LookupError, TypeError, ValueError):
                raise UlmusError(f"The log in {self.folder} is damaged: a record cannot be read.") from None
            yield self._run_view, log

    def failures(self) -> tuple[Failures, bool]:
        """Return the failures found so far, and whether that is all of them. If it is not, call again."""
        with self.opened() as (run_view, log):
            stop = min(self._searched + _STRIDE, run_view.overview.count)
            self._failures.add(run_view.individuals(log, self._searched, stop))
            self._searched = stop
            return self._failures, stop == run_view.overview.count

    def first(self, wanted: IndividualFilter, most: int) -> list[Individual]:
        """So many of a list's individuals. While the same list is followed, only new ones are read."""
        with self.opened() as (run_view, _):
            count, minimize = run_view.overview.count, run_view.overview.minimize
            key = self.epoch, wanted, most
            is_settled = isinstance(run_view, ElitesView)  # POET's scores go on changing
            last_key, start, known = self._listed
        if key != last_key or not is_settled:
            start, known = 0, []
        found = wanted.first(most, chain(self._newest_first(start, count), known), minimize=minimize)
        self._listed = key, count, found
        return found

    def _newest_first(self, start: int, count: int) -> Iterator[Individual]:
        """The lock is released between pages, for other threads."""
        for stop in range(count, start, -_PAGE):
            with self.opened() as (run_view, log):
                page = list(run_view.individuals(log, max(start, stop - _PAGE), stop))
            yield from reversed(page)

    def check(self, command: Command) -> None:
        with self.opened() as (run_view, log):
            run_view.check(log, command)

    def _forget(self, epoch: str) -> None:
        self.epoch, self.logged_commands, self._run_view = epoch, [], None
        self._failures, self._searched = Failures(), 0


def _view_for(header: str) -> RunView[PoetLog]:
    if not is_poet(header):
        return ElitesView()
    from ulmus.llm_poet.view import PoetView

    return PoetView()
