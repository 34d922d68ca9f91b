"""The driver's side of one worker, which is a Ray actor."""

import contextlib
import functools
import math
import pickle
import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from threading import Event
from typing import Any

from ulmus.cluster.connection import Cluster
from ulmus.core.errors import CandidateError, Lost, Stopped, UlmusError
from ulmus.core.version import build

Answer = Callable[..., object]

_POLL = 0.1  # seconds
_PING = 60.0
# Ray would kill the sandbox's servers with their worker, before they have ended what they started.
_ENVIRONMENT = {"RAY_kill_child_processes_on_worker_exit": "0", "RAY_USAGE_STATS_ENABLED": "0"}


class Stuck(Exception):
    """Raised when work is past its deadline and still holds its worker. The message is the node's name."""


class Silent(Lost):
    """Raised when a living worker does not answer: it is frozen, or its work holds the interpreter's lock."""


@functools.cache
def _actor() -> Any:
    import ray

    class UlmusWorker:
        """Defined here so that it travels whole, and can greet on a node with another Ulmus or none."""

        def greet(self) -> tuple[str, str, str | None]:
            import socket

            place = socket.gethostname(), ray.get_runtime_context().get_node_id()
            try:
                from ulmus.core.version import build
            except ImportError:
                return *place, None
            return *place, build()

        def begin(self, bundle: Any) -> bytes:
            from ulmus.cluster.actor import WorkerActor

            self.actor = WorkerActor()
            return self.actor.begin(bundle)

        def turn(self, message: bytes) -> bytes:
            return self.actor.turn(message)

    return ray.remote(UlmusWorker)


def outcome(future: Future[Any], ended: Future[None], cancel: Event | None, seconds: float = math.inf) -> Any:
    """Wait for a future's result. Raises what `ended` does if that comes first, or else `TimeoutError`."""
    deadline = time.monotonic() + seconds
    while not future.done():
        if ended.done():
            ended.result()
        if cancel and cancel.is_set():
            raise Stopped
        if time.monotonic() > deadline:
            raise TimeoutError
        wait((future, ended), _POLL if cancel else min(_PING, deadline - time.monotonic()), FIRST_COMPLETED)
    return future.result()


class Worker:
    def __init__(self, cluster: Cluster, options: Mapping[str, Any], ended: Future[None]) -> None:
        self.node = ""  # its name, once it has a place
        self.losses = 0  # how many other workers had been lost when this one last answered
        self._cluster, self._ended = cluster, ended
        self._actor = _actor().options(**options, runtime_env={"env_vars": _ENVIRONMENT}).remote()

    def greet(self) -> None:
        """Wait until some node has room for the worker, and check that the node has the same Ulmus."""
        host, id, version = self._get(self._actor.greet.remote(), seconds=_PING if self.node else math.inf)
        self.node = f"{host}/{id[:8]}"
        if version != build():
            raise UlmusError(
                f"The node {self.node} has {f'Ulmus {version}' if version else 'no Ulmus'}, and this machine "
                f"has {build()}. Install the same where Ray runs on each node, then run the same command."
            )

    def begin(self, bundle: object) -> None:
        """Have the worker unpack a `TaskBundle`, which is given as a reference into Ray's store."""
        self._converse(self._actor.begin.remote(bundle))

    def do(
        self,
        function: Callable[..., Any],
        arguments: tuple[object, ...],
        answer: Answer | None,
        cancel: Event | None,
        seconds: float,
    ) -> Any:
        return self._converse(self._send("work", (function, arguments)), answer, cancel, seconds)

    def kill(self) -> None:
        with contextlib.suppress(Exception):  # the cluster may be gone
            self._cluster.ray.kill(self._actor)

    def _send(self, kind: str, body: object) -> Any:
        return self._actor.turn.remote(pickle.dumps((kind, body)))

    def _converse(
        self, call: Any, answer: Answer | None = None, cancel: Event | None = None, seconds: float = math.inf
    ) -> Any:
        ours = None
        while True:
            kind, body, warnings = pickle.loads(self._get(call, cancel, seconds))
            for warning in warnings:
                self._cluster.warn(warning)
            if kind == "value":
                return body
            if kind == "stuck":
                raise Stuck(self.node)
            if kind == "error":
                raise ours if ours and repr(ours) == repr(body) else type(body)(f"On {self.node}: {body}")
            if kind == "busy":
                call = self._actor.turn.remote(b"")
                continue
            assert answer is not None
            try:
                call = self._send("value", answer(*body))
            except (UlmusError, CandidateError) as error:
                call = self._send("error", ours := error)

    def _get(self, call: Any, cancel: Event | None = None, seconds: float = math.inf) -> Any:
        faults = self._cluster.ray.exceptions
        try:
            return outcome(call.future(), self._ended, cancel, seconds)
        except faults.RayTaskError as error:
            raise error.as_instanceof_cause() from None
        except (faults.RayError, ConnectionError, TimeoutError) as error:
            if self._ended.done():
                self._ended.result()
            reason = " ".join(str(error).split()[-60:]) or "it gave no answer"
            raise (Silent if isinstance(error, TimeoutError) else Lost)(
                f"The same work keeps losing its worker, last on {self.node or 'a node'} ({reason}). "
                "Finished work is saved. See that the node has enough memory, then run the same command."
            ) from None
