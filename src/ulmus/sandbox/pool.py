"""A pool that keeps runners started between evaluations, and lends one to each evaluation in progress."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Generic, Self, TypeVar

from ulmus.core.errors import Stopped, UlmusError
from ulmus.sandbox.runner import Reusable

C = TypeVar("C", bound=Reusable)


class Pool(Generic[C]):
    """Lends out idle runners, and calls `new` when none is idle. Any number of threads may share it."""

    def __init__(self, new: Callable[[], C], *ready: C) -> None:
        self._new = new
        self._idle = list(ready)
        self._busy: set[C] = set()
        self._closed = False
        self._lock = threading.Lock()

    def close(self) -> None:
        """End every candidate now. Evaluations in progress raise `Stopped`."""
        with self._lock:
            self._closed = True
            for runner in (*self._busy, *self._idle):
                runner.interrupt()
            while self._idle:
                self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextlib.contextmanager
    def borrow(self) -> Iterator[C]:
        with self._lock:
            runner = self._idle.pop() if self._idle else None
        try:
            runner = runner or self._new()
        except OSError as error:
            raise UlmusError(f"The sandbox could not start: {error}. Try fewer --workers.") from None
        with self._lock:
            self._busy.add(runner)
        try:
            if self._closed:
                raise Stopped
            yield runner
        except Exception as error:
            if self._closed:  # the candidate is not to blame for being killed
                raise Stopped from error
            raise
        finally:
            self._release(runner)

    def _release(self, runner: C) -> None:
        try:
            runner.clear()
            sound = True
        except UlmusError:
            sound = False
        with self._lock:
            self._busy.remove(runner)
            if sound and not self._closed:
                self._idle.append(runner)
                return
            suspects, self._idle = self._idle, []  # what ended one runner has often ended them all
        for one in (runner, *suspects):
            one.close()
