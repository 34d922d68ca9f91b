"""The code in a worker process, which scores one trial at a time and asks the run's process for models.

Both ends are trusted, so their messages are pickled. Each is a kind and a body.
"""

import atexit
import contextlib
import gc
import io
import itertools
import mmap
import os
import pickle
import random
import signal
import struct
import sys
import threading
import traceback
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from ulmus.core import secrets
from ulmus.core.clock import Clock
from ulmus.core.errors import CandidateError, Lost, UlmusError
from ulmus.core.machine import GPU_DEVICES
from ulmus.core.records import Evaluation
from ulmus.core.task import Task
from ulmus.judges import context
from ulmus.run.jobs import Trial
from ulmus.tasks import random_state
from ulmus.tasks.remote_access import RemoteAccess
from ulmus.tasks.scoring import ScorerEvaluator
from ulmus.tasks.settings import EvaluationSettings
from ulmus.tasks.task_file import LoadRecord, keep_to_sources, scorers_in

LEFT = struct.Struct("d")  # the seconds that the evaluation has left, in memory shared with the run
STREAMS = ("stdout", "stderr")


@dataclass(frozen=True)
class Assignment:
    """What the run sends to a new worker. Scorers are referred to by their index in `scorers_in`."""

    load_record: LoadRecord | None  # None if it was forked with the task file already run
    sources: dict[str, bytes]  # of the user's modules, as the run first saw them
    task: Task  # without its functions
    stages: list[tuple[int, float]]
    held_out: int | None
    settings: EvaluationSettings
    secrets: tuple[str, ...]  # that the run knows
    descriptors: tuple[int, int]  # that stand for the run's output and errors
    masks_prints: bool
    is_first: bool
    drawn_from: frozenset[str] = frozenset()  # the modules' generators that earlier workers have advanced


def work(connection: int, memory: int) -> None:
    worker = _Worker(Connection(connection), mmap.mmap(memory, LEFT.size))
    with contextlib.suppress(EOFError, ConnectionError):  # the run has ended
        worker.serve()


class _Worker:
    def __init__(self, connection: Connection, memory: mmap.mmap) -> None:
        self._connection, self._memory, self._process = connection, memory, os.getpid()
        self._sending, self._asking = threading.RLock(), threading.Lock()
        self._streams: list[io.TextIOWrapper] = []
        self._is_interrupted, self._at_birth = False, _resident()

    def serve(self) -> None:
        assignment: Assignment = self._connection.recv()
        secrets.add(assignment.secrets, sure=False)
        atexit._clear()  # those of a copied process are the run's to call
        signal.signal(signal.SIGINT, self._interrupted)
        for name, descriptor in zip(STREAMS, assignment.descriptors, strict=True):
            raw = io.BufferedWriter(_Forwarded(self, name, descriptor))
            self._streams.append(io.TextIOWrapper(raw, "utf-8", "backslashreplace", line_buffering=True))
            stream = self._streams[-1]
            setattr(sys, name, secrets.MaskedStream(stream) if assignment.masks_prints else stream)
        try:
            evaluator = self._evaluator(assignment)
        except Exception as error:
            self.send("error", _portable(error))
            return
        with contextlib.ExitStack() as stack:
            stack.callback(_finish)
            stack.callback(evaluator.close)
            stack.enter_context(context.running())
            self._send_footprint()
            self.send("value", evaluator.room())
            for number in itertools.count(1):
                trial = self._connection.recv()
                try:
                    outcome = "value", (self._evaluate(evaluator, trial, assignment), evaluator.files_used())
                except BaseException as error:
                    if os.getpid() != self._process:  # a fork that the scorer made has left it
                        raise
                    outcome = "error", _portable(error)  # type: ignore[assignment]
                for stream in self._streams:
                    with contextlib.suppress(ValueError):  # the scorer has closed it
                        stream.flush()
                if number.bit_count() == 1:  # a scorer may load its model when it is first called
                    self._send_footprint()
                    self.send("drawn_from", self._generators.drawn_from())
                self.send(*outcome)

    def _send_footprint(self) -> None:
        """Send the run the bytes that this worker has come to hold, and whether it uses a GPU."""
        files = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
        self.send(
            "footprint", (_resident() - self._at_birth, any(file.startswith(GPU_DEVICES) for file in files))
        )

    def _evaluator(self, assignment: Assignment) -> ScorerEvaluator:
        keep_to_sources(assignment.sources)
        scorers = assignment.load_record.repeat() if assignment.load_record else scorers_in()
        if not assignment.is_first:  # or every worker would draw the same numbers
            random_state.reseed(random.SystemRandom())
        self._generators = random_state.ModuleGenerators(assignment.sources)
        self._generators.reseed(assignment.drawn_from)
        task = replace(
            assignment.task,
            score=scorers[0],
            stages=[(scorers[place], bar) for place, bar in assignment.stages],
            held_out=None if assignment.held_out is None else scorers[assignment.held_out],
        )
        warn = partial(self.send, "warning")
        return ScorerEvaluator(task, assignment.settings, warn, partial(RemoteAccess, self.ask))

    def _evaluate(self, evaluator: ScorerEvaluator, trial: Trial, assignment: Assignment) -> Evaluation:
        clock, self._is_interrupted = Clock(trial.timeout or assignment.settings.timeout), False
        clock.on_change = partial(LEFT.pack_into, self._memory, 0)
        try:
            evaluation = evaluator(trial, clock)
        finally:
            clock.stop()
        if self._is_interrupted:  # Ctrl-C has also hit the scorer's subprocesses
            raise Lost("The scorer's worker keeps being interrupted.")
        return evaluation

    def _interrupted(self, *_: object) -> None:
        self._is_interrupted = True

    def send(self, kind: str, body: object) -> None:
        with self._sending:
            self._connection.send((kind, body))

    def ask(self, *question: object) -> Any:
        if os.getpid() != self._process:
            raise UlmusError("A model was asked in a process that the scorer started. Ask it in the scorer.")
        with self._asking:
            self.send("question", question)
            kind, answer = self._connection.recv()
        if kind == "error":
            raise answer
        return answer

    def print(self, stream: str, text: bytes) -> bool:
        """Forward printed text to the run, and return whether that succeeded."""
        if os.getpid() == self._process:
            with contextlib.suppress(OSError):
                self.send(stream, text)
                return True
        return False


class _Forwarded(io.RawIOBase):
    """A stream that sends what a scorer prints to the run's own, which may be a notebook's or redirected."""

    def __init__(self, worker: _Worker, name: str, descriptor: int) -> None:
        self._worker, self.name, self._descriptor = worker, name, descriptor

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, text: Any) -> int:
        return len(text) if self._worker.print(self.name, bytes(text)) else os.write(self._descriptor, text)


def _resident() -> int:
    """Return this process's resident bytes, without mapped files, which workers share."""
    with open("/proc/self/statm") as file:
        _, resident, shared = map(int, file.read().split()[:3])
    return (resident - shared) * mmap.PAGESIZE


def _portable(error: BaseException) -> BaseException:
    """Return the exception, or a substitute, in a form that the run's process can unpickle."""
    if type(error).__module__.partition(".")[0] in ("ulmus", "builtins"):
        with contextlib.suppress(Exception):
            if not isinstance(error, UlmusError | CandidateError):
                error.add_note(
                    "".join(["In the scorer's worker:\n", *traceback.format_tb(error.__traceback__)])
                )
            copy: BaseException = pickle.loads(pickle.dumps(error))
            return copy
    return UlmusError(str(error) if isinstance(error, UlmusError) else f"The scorer raised {error!r}.")


def _finish() -> None:
    """Call the exit handlers that the scorer registered, and flush its files, as Python would at its exit."""
    atexit._run_exitfuncs()
    for thing in gc.get_objects():
        if issubclass(type(thing), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                thing.flush()
