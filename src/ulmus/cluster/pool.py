"""A pool of Ray workers that all hold the same object. It starts them on demand, and replaces lost ones."""

import contextlib
import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from ulmus.cluster.connection import Cluster, Node
from ulmus.cluster.task_bundle import TaskBundle
from ulmus.cluster.worker import Answer, Worker, outcome
from ulmus.core.errors import Lost, Stopped, UlmusError
from ulmus.core.retrying import retried

_UNPLACED = 64  # workers that may wait for room, which is what tells an autoscaler to add nodes
_WARN_AFTER = 15.0  # seconds


@dataclass(frozen=True)
class Need:
    """The resources that one worker needs. If it needs none, its pool puts one worker on each node."""

    cpus: float = 0.0
    gpus: float = 0.0

    def places(self, node: Node) -> int:
        wanted = (node.cpus, self.cpus), (node.gpus, self.gpus)
        return min((int(has / needs + 1e-6) for has, needs in wanted if needs), default=int(node.cpus > 0))

    def __str__(self) -> str:
        amounts = (f"{count:g} {unit}" for count, unit in ((self.cpus, "CPU"), (self.gpus, "GPU")) if count)
        return " and ".join(amounts) or "a CPU"


class WorkerPool:
    """Runs functions on workers, for any number of threads. `purpose` names the work in messages.

    Once `closing` is set, work that has no worker yet raises `Stopped`.
    """

    def __init__(
        self,
        cluster: Cluster,
        bundle: TaskBundle,
        need: Need,
        purpose: str,
        closing: threading.Event | None = None,
    ) -> None:
        self._closing = closing or threading.Event()
        self._cluster, self._need, self._purpose = cluster, need, purpose
        self._bundle = cluster.ray.put(bundle)
        self._lock = threading.RLock()
        self._ended: Future[None] = Future()
        self._workers: dict[Worker, str | None] = {}  # each with the node that it has to itself
        self._ready: set[Worker] = set()
        self._idle: list[Worker] = []
        self._waiting: list[tuple[int, int, Future[Worker]]] = []  # a heap
        self._arrivals = itertools.count()
        self._starting = self._losses = 0
        self._served_at = time.monotonic()
        cluster.monitor(self)

    def room(self) -> int:
        return sum(map(self._need.places, self._cluster.nodes))

    def do(
        self,
        function: Callable[..., Any],
        *arguments: object,
        rank: int = 0,
        answer: Answer | None = None,
        cancel: threading.Event | None = None,
        seconds: float = math.inf,
    ) -> tuple[Any, str]:
        """Run `function(held, *arguments)` on a worker, and return its result and node. Low ranks go first.

        Raises `Lost` if the worker dies, or is silent for the seconds. `answer` gets its questions.
        """
        worker = self._take(rank, cancel)
        try:
            result = worker.do(function, arguments, answer, cancel, seconds)
        except BaseException:
            self._remove(worker)
            raise
        self._offer(worker)
        return result, worker.node

    def tick(self) -> None:
        with self._lock:
            self._hand_out()
            self._grow()
            if not self._waiting or any(worker.node for worker in self._workers):
                self._served_at = time.monotonic()
        waited = time.monotonic() - self._served_at
        problem = f"No node has {self._need} free for {self._purpose}"
        if waited > max(_WARN_AFTER, self._cluster.patience):
            self.end(
                UlmusError(
                    f"{problem}, after {waited:.0f} s. Add a node, ask for less (job_cpus, job_gpus, "
                    "model_gpus) or raise the setting patience, then run again: finished work is saved."
                )
            )
        elif waited > _WARN_AFTER:
            self._cluster.warn(f"{problem}. Waiting for up to {self._cluster.patience:.0f} s.")

    def end(self, cause: Exception) -> None:
        """Kill the workers. All work in progress, and all to come, raises `cause`."""
        with self._lock:
            if self._ended.done():
                return
            self._ended.set_exception(cause)
            workers, self._workers, self._idle, self._waiting = self._workers, {}, [], []
            self._bundle = None  # which frees it in Ray's store
        for worker in workers:
            worker.kill()

    def _take(self, rank: int, cancel: threading.Event | None) -> Worker:
        while True:
            turn: Future[Worker] = Future()
            with self._lock:
                heapq.heappush(self._waiting, (rank, next(self._arrivals), turn))
                self._hand_out()
                self._grow()
            try:
                worker: Worker = outcome(turn, self._ended, cancel)
            except BaseException:
                if not turn.cancel() and not turn.exception():
                    self._offer(turn.result())
                raise
            if self._is_alive(worker):
                return worker

    def _is_alive(self, worker: Worker) -> bool:
        """Check an idle worker after any loss: it may have died with its node, and must not use up a try."""
        if worker.losses < (losses := self._losses):
            try:
                worker.greet()
            except Lost:
                self._remove(worker)
                return False
            worker.losses = losses
        return True

    def _offer(self, worker: Worker) -> None:
        with self._lock:
            if worker in self._workers:
                self._idle.append(worker)
                self._hand_out()

    def _hand_out(self) -> None:
        while self._waiting and ((is_closing := self._closing.is_set()) or self._idle):
            if (turn := heapq.heappop(self._waiting)[2]).set_running_or_notify_cancel():
                turn.set_exception(Stopped()) if is_closing else turn.set_result(self._idle.pop())

    def _remove(self, worker: Worker) -> None:
        with self._lock:
            self._workers.pop(worker, None)
            self._ready.discard(worker)
            self._losses += 1
        worker.kill()

    def _grow(self) -> None:
        """Start a worker for each waiting call, as far as there is room, and never more."""
        places = self.room() + (_UNPLACED if self._need != Need() else 0)
        wanted = min(len(self._waiting), places - len(self._ready)) - self._starting
        for _ in range(0 if self._ended.done() else wanted):
            self._starting += 1
            threading.Thread(target=self._start_worker, daemon=True).start()

    def _start_worker(self) -> None:
        worker = None
        try:
            worker = retried(self._new_worker)
        except Exception as error:
            self.end(error)
        with self._lock:
            self._starting -= 1
            if worker:
                self._ready.add(worker)
                self._offer(worker)

    def _new_worker(self) -> Worker | None:
        options: dict[str, Any] = {"num_cpus": self._need.cpus, "num_gpus": self._need.gpus}
        nodes, home = self._cluster.look() if self._need == Need() else [], None
        with self._lock:
            if self._ended.done():
                raise Stopped
            if self._need == Need():
                free = (node.id for node in nodes if node.cpus and node.id not in self._workers.values())
                if not (home := next(free, None)):
                    return None
                strategies = self._cluster.ray.util.scheduling_strategies
                options["scheduling_strategy"] = strategies.NodeAffinitySchedulingStrategy(home, soft=False)
            self._workers[worker := Worker(self._cluster, options, self._ended)] = home
        with contextlib.ExitStack() as failure:
            failure.callback(self._remove, worker)
            worker.greet()
            worker.begin(self._bundle)
            failure.pop_all()
        return worker
