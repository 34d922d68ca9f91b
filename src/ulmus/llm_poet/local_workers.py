"""Processes that each hold a copy of one object, and call functions on it."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from pickle import PicklingError
from typing import Any, Protocol

import loky
from threadpoolctl import ThreadpoolController

from ulmus.core.errors import UlmusError, UsageError

Job = tuple[Any, Callable[..., Any], tuple[Any, ...]]  # a tag, a function, and its arguments after the object
Done = tuple[Any, Any, str | None]  # the tag, the result, and the node of a cluster that made it

_held: Any = None


class Workers(Protocol):
    def results(self, jobs: Iterable[Job]) -> Iterator[Done]:
        """Do the jobs, and give each result as soon as it is there."""

    def close(self) -> None: ...


def as_they_finish(
    jobs: Iterable[Job], submit: Callable[..., Future[Any]], most: int
) -> Iterator[tuple[Any, Any]]:
    """Give tags and results, with at most `most` jobs submitted. A failure comes after other results."""
    waiting = iter(jobs)
    running: dict[Future[Any], Any] = {}
    while True:
        for tag, function, arguments in islice(waiting, most - len(running)):
            running[submit(function, arguments)] = tag
        if not running:
            return
        done = wait(running, return_when=FIRST_COMPLETED).done
        for future in sorted(done, key=lambda future: future.exception() is not None):
            yield running.pop(future), future.result()


class LocalWorkers:
    """Workers on this machine; one is this process. Matrix products take one thread, to round alike."""

    def __init__(self, held: object, workers: int) -> None:
        self._held, self._workers = held, workers
        self._pool: Any = None
        self._threads = ThreadpoolController()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def results(self, jobs: Iterable[Job]) -> Iterator[Done]:
        if self._workers == 1:
            for tag, function, arguments in jobs:
                with self._threads.limit(limits=1):
                    result = function(self._held, *arguments)
                yield tag, result, None
            return
        try:
            for tag, result in as_they_finish(jobs, self._submit, 2 * self._workers):
                yield tag, result, None
        except loky.BrokenProcessPool:
            raise UlmusError(
                "A worker died, perhaps for lack of memory. Finished work is safe: run the same command to "
                "carry on, with fewer --workers if it happens again."
            ) from None

    def _submit(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if not self._pool:
            try:
                copy = loky.backend.reduction.dumps(self._held)
            except (PicklingError, TypeError) as error:
                raise UsageError(
                    f"The learner cannot be copied to other processes: {error}. Give workers=1."
                ) from None
            self._pool = loky.ProcessPoolExecutor(
                self._workers, initializer=_start_worker, initargs=(bytes(copy), os.getpid())
            )
        return self._pool.submit(_work, function, arguments)


def _start_worker(copy: bytes, parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    global _held
    with contextlib.suppress(ValueError):
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process ends its workers
    threading.Thread(target=watch, daemon=True).start()
    _held = loky.backend.reduction.loads(copy)
    ThreadpoolController().limit(limits=1)


def _work(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    return function(_held, *arguments)
