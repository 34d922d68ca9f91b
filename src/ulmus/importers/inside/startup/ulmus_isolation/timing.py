"""Measures what isolation adds to the time of a call, and helps to find out whether a score follows it.

Nothing here rests on what a candidate says, and no clock is changed while a child is scored.
"""

from __future__ import annotations

import _thread
import os
import struct
import sys
import time
from collections.abc import Callable
from time import monotonic, thread_time
from typing import Any

from .evaluation import Evaluation

_CLOCKS = ("time", "monotonic", "perf_counter", "clock_gettime")
_NOT_TIMING = ("concurrent", "logging", "multiprocessing", "queue", "selectors", "subprocess", "threading")
_SKIPPED = struct.Struct("dd")  # seconds that the clocks leave out, and when the last of them ended
_SPEEDUP = 1000


class _Clock:
    """A replacement clock. Like a built-in function, it does not become a method when a class keeps it."""

    def __init__(self, read: Callable[..., Any]) -> None:
        self._read = read

    def __call__(self, *which: int) -> Any:
        return self._read(*which)


class Timing:
    """Times calls to the host. With `skip`, calls seem far faster, until that many seconds are left out."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._skip = evaluation, evaluation.fields["skip"]
        self._in_callbacks: dict[int, float] = {}  # processor time, by thread
        self._has_read = False
        if self._skip:  # in a file, since one process may time a call that another makes
            self._file = os.open(evaluation.fields["notes"] + ".skipped", os.O_RDWR | os.O_CREAT, 0o600)

    def watch_clocks(self) -> None:
        for name in _CLOCKS:
            setattr(time, name, self._watched(getattr(time, name), 1))
            setattr(time, name + "_ns", self._watched(getattr(time, name + "_ns"), 10**9))

    def requests(self, request: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap `request` to time it. The host is assumed to spend as long on packing as this side does."""

        def measured(action: str, /, *arguments: Any, **keywords: Any) -> Any:
            began, used = monotonic(), self._used()
            try:
                return request(action, *arguments, **keywords)
            finally:
                crossing, ended = 2 * (self._used() - used), monotonic()
                if action != "files":
                    self._evaluation.took("load" if action == "load" else "call", ended - began, crossing)
                if self._skip:
                    skipped, last = self._skipped()
                    skipped += max(0, ended - max(began, last)) * (1 - 1 / _SPEEDUP)
                    os.pwrite(self._file, _SKIPPED.pack(min(skipped, self._skip), ended), 0)

        return measured

    def callbacks(self, perform: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap `perform`, so that the evaluator's work for the candidate is not counted as overhead."""

        def measured(*arguments: Any) -> Any:
            used = self._used()
            try:
                return perform(*arguments)
            finally:
                self._in_callbacks[_thread.get_ident()] = thread_time() - used

        return measured

    def _used(self) -> float:
        return thread_time() - self._in_callbacks.get(_thread.get_ident(), 0)

    def _skipped(self) -> tuple[float, ...]:
        return _SKIPPED.unpack(os.pread(self._file, _SKIPPED.size, 0) or bytes(_SKIPPED.size))

    def _watched(self, clock: Callable[..., Any], per_second: int) -> Callable[..., Any]:
        def read(*which: int) -> Any:
            if not self._has_read:
                reader = str(sys._getframe(2).f_globals.get("__name__"))
                if reader.partition(".")[0] not in _NOT_TIMING:
                    self._has_read = True
                    self._evaluation.note("clock", os.getpid() == self._evaluation.main_process)
            now = clock(*which)
            return now - type(now)(self._skipped()[0] * per_second) if self._skip else now

        return _Clock(read)
