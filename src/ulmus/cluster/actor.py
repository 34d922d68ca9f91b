"""The node's side of a worker. It holds one object, calls functions on it, and can ask the driver.

A Ray actor can only be called. So a question is the result of one call, and its answer starts the next.
"""

import math
import pickle
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, Literal

from ulmus.cluster.task_bundle import TaskBundle
from ulmus.core.clock import Clock
from ulmus.core.errors import CandidateError, UlmusError

Kind = Literal["work", "question", "value", "error", "busy", "stuck"]

_LOOK, _PULSE = 0.25, 30.0  # seconds


class WorkerActor:
    def __init__(self) -> None:
        self.mirror = ""
        self.clock = Clock(math.inf)  # work that puts its own here is given up when that is overdue
        self._held: Any = None
        self._warnings: list[str] = []
        self._asking = threading.Lock()
        self._inbox: queue.SimpleQueue[tuple[Kind, Any]] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[tuple[Kind, Any]] = queue.SimpleQueue()

    def warn(self, message: str) -> None:
        self._warnings.append(message)

    def ask(self, *question: object) -> Any:
        with self._asking:  # a scorer may have several threads
            self._outbox.put(("question", question))
            kind, answer = self._inbox.get()
        if kind == "error":
            raise answer
        return answer

    def begin(self, bundle: TaskBundle) -> bytes:
        """Make the held object, by calling the function in the bundle with this actor as its argument."""

        def make() -> None:
            maker, self.mirror = bundle.open()
            self._held = maker(self)

        self._outbox.put(_outcome(make))
        threading.Thread(target=self._work, daemon=True).start()
        return self._next()

    def turn(self, message: bytes) -> bytes:
        """Take work or an answer from the driver, if any, and return the next message for the driver."""
        if message:
            self._inbox.put(pickle.loads(message))
        return self._next()

    def _work(self) -> None:
        while True:
            _, (function, arguments) = self._inbox.get()
            self._outbox.put(_outcome(function, self._held, *arguments))

    def _next(self) -> bytes:
        kind: Kind = "busy"
        body: Any = None
        until = time.monotonic() + _PULSE
        while kind == "busy" and time.monotonic() < until:
            try:
                kind, body = self._outbox.get(timeout=_LOOK)
            except queue.Empty:
                kind = "stuck" if self.clock.is_overdue() else "busy"
        if kind in ("value", "error"):
            self.clock.stop()
        if kind == "error" and not isinstance(body, UlmusError | CandidateError):
            raise body  # Ray carries it over, with its traceback
        warnings, self._warnings = self._warnings, []
        return pickle.dumps((kind, body, warnings))


def _outcome(function: Callable[..., Any], *arguments: object) -> tuple[Kind, Any]:
    try:
        return "value", function(*arguments)
    except BaseException as error:
        return "error", error
