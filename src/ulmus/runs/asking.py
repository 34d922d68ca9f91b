"""Asking a model and waiting for it. Each reply is within the caps, and is logged before it is used.

Scorers and POET's generators ask in this way. The children of MAP-Elites go through `jobs.py`, which
never waits.
"""

import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Self

from ulmus.core.errors import Spent, Stopped
from ulmus.core.model import Model, Reply
from ulmus.runs.log import Call, Log
from ulmus.runs.spending import Spending

_AT_ONCE = 16  # requests of one caller to a hosted model
_POLL = 0.02  # seconds


class Asker:
    """Any number of threads may share it. Once `closing` is set, a new request raises `Stopped`."""

    def __init__(self, log: Log, spending: Spending | None = None) -> None:
        self.log, self.closing = log, Event()
        self._spending = spending or Spending(log.total())
        self._asking: list[Model] = []  # one for each call in progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Replies that are paid for get saved, but after Ctrl-C. An engine has to stop before Python does."""
        self.closing.set()
        interrupted = isinstance(sys.exception(), KeyboardInterrupt)
        while any(not (interrupted and model.hosted) for model in self._asking.copy()):
            time.sleep(_POLL)

    def ask(self, model: Model, calls: Sequence[Call]) -> list[Reply]:
        """A model that is not hosted gets them as one batch."""
        if not model.hosted or len(calls) < 2:
            return self._replies(model, calls)
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            return [reply for [reply] in pool.map(lambda call: self._replies(model, [call]), calls)]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _replies(self, model: Model, calls: Sequence[Call]) -> list[Reply]:
        if (logged := self.log.replies(calls)) is not None:
            return logged
        while (paid := self._spending.reserve(calls, {model.name: model})) is None:
            if self.closing.wait(_POLL):
                raise Stopped
        if not paid:
            raise Spent
        replies: list[Reply] = []
        self._asking.append(model)
        try:
            if self.closing.is_set():
                raise Stopped
            replies = model.generate([call.request for call in calls], self.closing)
            self.log.add_replies(calls, replies)
        finally:
            self._asking.remove(model)
            self._spending.settle(calls, replies)
        return replies
