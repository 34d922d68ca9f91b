"""Asking a model and waiting for it. Each reply is logged before it is used.

Scorers and POET's generators ask in this way. The children of MAP-Elites go through `jobs.py`, which
never waits.
"""

import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Self

from ulmus.core.model import Model, Reply
from ulmus.run.calling import Caller
from ulmus.run.log import Call

_AT_ONCE = 16  # requests of one caller to a hosted model
_POLL = 0.02  # seconds


class BlockingCaller:
    """Asks models and waits, for any number of threads. Once `closing` is set, it raises `Stopped`."""

    def __init__(self, caller: Caller) -> None:
        self.log, self.closing = caller.log, Event()
        self._caller = caller
        self._asking: list[Model] = []  # one for each call in progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Wait until paid replies are saved, and embedded engines have stopped."""
        self.closing.set()
        with self._caller.last_replies(interrupted=isinstance(sys.exception(), KeyboardInterrupt)) as waits:
            while any(waits or not model.hosted for model in self._asking.copy()):
                time.sleep(_POLL)

    def ask(
        self, model: Model, calls: Sequence[Call], is_usable: Callable[[Reply], bool] = lambda reply: False
    ) -> list[Reply]:
        """Give a reply to each call. A model that is not hosted gets the calls as one batch.

        A reply that was cut off is asked for again with more room, unless it `is_usable`.
        """
        replies = partial(self._replies, model, is_usable)
        if not model.hosted or len(calls) < 2:
            return replies(calls)
        if self._caller.goes_alone(model, calls[0]):
            replies(calls[:1])  # it is then found in the log
        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            return [reply for [reply] in pool.map(lambda call: replies([call]), calls)]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _replies(
        self, model: Model, is_usable: Callable[[Reply], bool], calls: Sequence[Call]
    ) -> list[Reply]:
        if (logged := self.log.replies(calls)) is not None:
            return logged
        self._asking.append(model)
        try:
            answered = self._caller.ask(model, calls, self.closing, is_usable)
            answered.save()
        finally:
            self._asking.remove(model)
        return answered.replies
