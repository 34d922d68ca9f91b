"""The driver's connection to a Ray cluster, which follows its nodes and notices the loss of its head."""

import contextlib
import functools
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, Self

from ulmus.cluster.address import CLIENT, why_unreachable
from ulmus.core.errors import Stopped, UlmusError, Warn, needs_extra

_TICK = 1.0  # seconds
_HEADLESS = 15.0  # seconds; after 60, Ray ends the driver without a word
_ENVIRONMENT = {
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
    "RAY_py_gcs_connect_timeout_s": "10",
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # a job that asks for no GPU sees none
}


@dataclass(frozen=True)
class Node:
    id: str
    cpus: float
    gpus: float


class MonitoredPool(Protocol):
    def tick(self) -> None: ...

    def end(self, cause: Exception) -> None: ...


class Cluster:
    """A connection that is opened when first needed. If the program has connected to Ray, it uses that."""

    def __init__(self, address: str, patience: float, warn: Warn) -> None:
        self.address, self.patience = address, patience
        self.warn: Warn = functools.cache(warn)  # each message once, however many workers send it
        self.nodes: list[Node] = []  # the living ones, as of a moment ago
        self.ray: Any = None
        self._is_ours = False
        self._pools: list[MonitoredPool] = []
        self._closing, self._lock = threading.Event(), threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._end(Stopped())
        if self._is_ours:
            self.ray.shutdown()

    def connect(self) -> None:
        with self._lock:
            if self.ray:
                return
            ray = _import_ray()
            if not ray.is_initialized():
                self._join(ray)
                self._is_ours = True
            self.ray = ray
            self.look()
            head = self.address if self.address.startswith(CLIENT) else ray.get_runtime_context().gcs_address
            self._start(self._keep_looking)
            self._start(lambda: self._watch_head(head))

    def monitor(self, pool: MonitoredPool) -> None:
        self._pools.append(pool)

    def look(self) -> list[Node]:
        self.nodes = [
            Node(one["NodeID"], one["Resources"].get("CPU", 0), one["Resources"].get("GPU", 0))
            for one in self.ray.nodes()
            if one["Alive"]
        ]
        return self.nodes

    def _join(self, ray: Any) -> None:
        if self.address != "auto" and (reason := why_unreachable(self.address)):
            raise UlmusError(
                f"Cannot reach the cluster at {self.address}: {reason}. Check the address with `ray status`."
            )
        try:
            with _own_signals():
                ray.init(self.address, logging_level=logging.CRITICAL, log_to_driver=False)
        except Exception as error:  # Ray raises many kinds
            ray.shutdown()
            raise UlmusError(f"Cannot join the cluster at {self.address}: {_explain(error)}") from None

    def _start(self, loop: Callable[[], None]) -> None:
        threading.Thread(target=loop, daemon=True).start()

    def _keep_looking(self) -> None:
        while not self._closing.wait(_TICK):
            before = {node.id for node in self.nodes}
            with contextlib.suppress(Exception):  # `_watch_head` reports a head that is gone
                for id in sorted(before - {node.id for node in self.look()}):
                    self.warn(f"The node {id[:8]} has left the cluster. Its work goes to the others.")
                for pool in self._pools:
                    pool.tick()

    def _watch_head(self, head: str) -> None:
        seen = time.monotonic()
        while not self._closing.wait(_TICK):
            if not (reason := why_unreachable(head)):
                seen = time.monotonic()
            elif time.monotonic() - seen > _HEADLESS:
                self._end(
                    UlmusError(
                        f"The cluster's head at {head} is gone ({reason}). Finished work is saved: "
                        "start the cluster again, and run the same command."
                    )
                )
                return

    def _end(self, cause: Exception) -> None:
        for pool in self._pools:
            pool.end(cause)


def _import_ray() -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    with needs_extra("--cluster", "cluster"):
        import ray
    return ray


@contextlib.contextmanager
def _own_signals() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError, TypeError):  # off the main thread, Ray leaves it alone too
            signal.signal(signal.SIGTERM, handler)


def _explain(error: Exception) -> str:
    said = " ".join(str(error).split())
    if "Authentication" in type(error).__name__ or "auth" in said.lower():
        return (
            "it refused this machine's token, or wants one. Set RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN "
            "to the head's, which may be in its ~/.ray/auth_token."
        )
    if "Version mismatch" in said:
        return f"it needs the same Ray and Python as this machine has. {said:.400}"
    return (
        f"{said.rpartition('Error: ')[2].rstrip('.'):.300}. Give the port that `ray start` printed. "
        "From a machine that is not one of its nodes, use ray://HOST:10001."
    )
