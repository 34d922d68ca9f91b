"""Gathering the calls of many rollouts into one batch, for a model that runs in this process."""

import threading
from concurrent.futures import Future

from ulmus.core.model import Model, Reply
from ulmus.run.blocking import BlockingCaller
from ulmus.run.log import Call

_STALL = 0.25  # seconds, after which a batch goes without the rollouts that are busy with something else


class Batcher:
    """A batch starts when every rollout that is running waits for a reply."""

    def __init__(self, caller: BlockingCaller) -> None:
        self._caller, self._change = caller, threading.Condition()
        self._waiting: list[tuple[Call, Future[Reply]]] = []
        self._running = 0

    def expect(self, rollouts: int) -> None:
        """Note that so many have started, or have ended if the number is negative."""
        with self._change:
            self._running += rollouts
            self._change.notify_all()

    def ask(self, model: Model, call: Call) -> Reply:
        with self._change:
            self._waiting.append(mine := (call, Future[Reply]()))
            self._change.wait_for(
                lambda: mine not in self._waiting or len(self._waiting) >= self._running, _STALL
            )
            batch = sorted(self._waiting, key=lambda one: one[0].key) if mine in self._waiting else []
            if batch:
                self._waiting = []
                self._change.notify_all()
        try:
            replies = self._caller.ask(model, [call for call, _ in batch]) if batch else []
            for (_, future), reply in zip(batch, replies, strict=True):
                future.set_result(reply)
        except BaseException as error:
            for _, future in batch:
                future.set_exception(error)
        return mine[1].result()
