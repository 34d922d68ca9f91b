"""The sandbox: cells kept warm, one for each evaluation in progress."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Self

from ulmus.core.errors import CandidateError, Stopped, UlmusError
from ulmus.sandbox.cell import Cell
from ulmus.sandbox.confined_cell import ConfinedCell
from ulmus.sandbox.guarded_cell import GuardedCell
from ulmus.sandbox.limits import Limits
from ulmus.sandbox.program import Program

_SELF_TEST = """\
import os

def escapes(private, driver):
    attempts = {
        "read a file": lambda: open(private).close(),
        "signal a process": lambda: os.kill(driver, 0),
        "start a process": lambda: os.fork() or os._exit(0),
        "open a socket": lambda: __import__("_socket").socket().close(),
    }
    for name, attempt in attempts.items():
        try:
            attempt()
        except PermissionError:
            continue
        return name
"""


class Sandbox:
    """Runs candidates in cells of one kind. Any number of threads may share it."""

    def __init__(self, kind: Callable[[Limits], Cell], limits: Limits) -> None:
        self._kind, self._limits = kind, limits
        self._idle: list[Cell] = []
        self._busy: set[Cell] = set()
        self._closed = False
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def load(self, source: str, *, timeout: float, prelude: str = "", seed: int = 0) -> Iterator[Program]:
        """The source as a `Program`, which is ended when the block is left or `timeout` seconds are up."""
        with self._cell() as cell:
            program = Program(source, cell, time.monotonic() + timeout, prelude, seed)
            try:
                yield program
            finally:
                program._finish()

    def close(self) -> None:
        """End every candidate now. Evaluations in progress raise `Stopped`."""
        with self._lock:
            self._closed = True
            for cell in (*self._busy, *self._idle):
                cell.interrupt()
            while self._idle:
                self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _cell(self) -> Iterator[Cell]:
        with self._lock:
            cell = self._idle.pop() if self._idle else None
        try:
            cell = cell or self._kind(self._limits)
        except OSError as error:
            raise UlmusError(f"The sandbox could not start: {error}. Try fewer --workers.") from None
        with self._lock:
            self._busy.add(cell)
        try:
            if self._closed:
                raise Stopped
            yield cell
        except Exception as error:
            if self._closed:  # the candidate is not to blame for being killed
                raise Stopped from error
            raise
        finally:
            self._release(cell)

    def _release(self, cell: Cell) -> None:
        try:
            cell.clear()
            sound = True
        except UlmusError:
            sound = False
        with self._lock:
            self._busy.remove(cell)
            if sound and not self._closed:
                self._idle.append(cell)
                return
        cell.close()


def confined(limits: Limits) -> Sandbox:
    """A sandbox that has just been seen to confine. Raises `OSError` with the reason if there can be none."""
    if sys.platform != "linux":
        raise OSError(f"confinement needs Linux, and this is {sys.platform}")
    from ulmus.sandbox import landlock, seccomp

    seccomp.build()
    try:
        landlock.version()
    except OSError as error:
        raise OSError(f"the kernel offers no Landlock: {error.strerror}") from None
    sandbox = Sandbox(ConfinedCell, limits)
    try:
        with sandbox.load(_SELF_TEST, timeout=60) as program:
            if escape := program.call("escapes", "/proc/self/status", os.getpid()):
                raise CandidateError(f"a test program was able to {escape}")
    except BaseException as error:
        sandbox.close()
        if isinstance(error, CandidateError | UlmusError):
            raise OSError(f"the self-test failed: {error}") from None
        raise
    return sandbox


def open_sandbox(limits: Limits, *, allow_unconfined: bool, warn: Callable[[str], None]) -> Sandbox:
    try:
        return confined(limits)
    except OSError as error:
        if not allow_unconfined:
            raise UlmusError(
                f"This machine cannot confine generated code: {error}. Use Linux 5.13 or later, or accept "
                "a weak guard with --allow-unconfined (allow_unconfined=True in Python)."
            ) from None
        warn(f"Generated code is not confined ({error}). It can read your files and use the network.")
        return Sandbox(GuardedCell, limits)
