"""Protects a run from scorers that get stuck on its own threads, by starting and feeding `watchdog.py`."""

import contextlib
import ctypes
import functools
import math
import mmap
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ulmus.core import clock as clocks
from ulmus.core.clock import Clock
from ulmus.run.jobs import Trial
from ulmus.sandbox import process_tree
from ulmus.tasks import watchdog
from ulmus.tasks.watchdog import CLOSING, LEFT, RECORD, SLOT, SLOTS

_thread = threading.local()  # `started` are the subprocesses of its present evaluation


@functools.cache
def _parking() -> int:
    """Install a handler that makes a thread wait for ever, and return the number of its signal.

    The handler interrupts C code at any point. So it is a lock's own `acquire`, which runs no Python,
    allocates nothing, and lets go of the interpreter's lock.
    """
    held = threading.Lock()
    held.acquire()
    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(held.acquire)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(handler))  # freeing the lock at exit would wake the thread
    ctypes.CDLL(None).signal(number := int(signal.SIGRTMAX) - 7, handler)
    return number


@functools.cache
def _note_subprocesses() -> None:
    """Record each `Popen` that a scorer makes. The audit event comes before the process has an id."""

    def hear(event: str, details: object) -> None:
        if event == "subprocess.Popen" and (started := getattr(_thread, "started", None)) is not None:
            started.append(sys._getframe(1).f_locals.get("self"))

    sys.addaudithook(hear)


def _end_subprocesses(started: list[Any]) -> None:
    """Kill these processes and their descendants. Sandboxes have sessions of their own, and are spared."""
    for process in started.copy():
        if getattr(process, "pid", None) and process.returncode is None:
            started.remove(process)
            with contextlib.suppress(OSError):
                if os.getsid(process.pid) == os.getsid(0):
                    for id in (process.pid, *(one.id for one in process_tree.descendants(of=process.pid))):
                        os.kill(id, signal.SIGKILL)


class StallGuard:
    """Shares each evaluation's clock with a watchdog (Linux only). Make and close it on the run's thread."""

    def __init__(self, folder: Path, timeout: float) -> None:
        self._timeout, self._folder = str(timeout), os.open(folder, os.O_RDONLY)
        self._stuck: list[str] = []
        with contextlib.suppress(FileNotFoundError):
            self._stuck = (folder / RECORD).read_text(errors="replace").splitlines()
        _note_subprocesses()
        self._free = list(reversed(range(SLOTS)))
        is_main = threading.current_thread() is threading.main_thread()
        hears_ctrl_c = is_main and callable(signal.getsignal(signal.SIGINT))
        memory = os.memfd_create("ulmus-clocks")
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # for the watchdog to inherit
        try:
            os.ftruncate(memory, SLOT.size * SLOTS)
            self._memory = mmap.mmap(memory, 0)
            details = memory, self._folder, _parking(), clocks.GRACE, timeout, hears_ctrl_c
            self._watchdog = subprocess.Popen(
                [sys.executable, "-I", "-S", watchdog.__file__, *map(str, details)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=details[:2],
            )
        finally:
            os.close(memory)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        assert self._watchdog.stdin is not None
        os.set_blocking(pipe := self._watchdog.stdin.fileno(), False)
        self._pipe, self._is_woken = pipe, False
        if hears_ctrl_c:  # also of one that is sent to this process alone
            taken = signal.set_wakeup_fd(pipe, warn_on_full_buffer=False)
            self._is_woken = taken == -1
            if not self._is_woken:
                signal.set_wakeup_fd(taken)

    def has_stalled(self, trial: Trial) -> bool:
        """Whether an earlier session had to be killed because this trial was stuck."""
        return f"{trial.key} {self._timeout}" in self._stuck

    @contextlib.contextmanager
    def guarding(self, trial: Trial, clock: Clock) -> Iterator[None]:
        place = SLOT.size * (slot := self._free.pop())
        _thread.started = started = list[Any]()

        def changed(left: float) -> None:
            LEFT.pack_into(self._memory, place, left)
            if left < 0:
                _end_subprocesses(started)

        try:
            SLOT.pack_into(self._memory, place, math.inf, threading.get_native_id(), trial.key.encode())
            clock.on_change = changed
            clock.left()
            yield
        finally:
            clock.on_change = _thread.started = None
            SLOT.pack_into(self._memory, place, 0, 0, b"")
            self._free.append(slot)

    def close(self) -> None:
        """Stop guarding. The watchdog stays for as long as some scorer could yet stall the process."""
        if self._is_woken:
            signal.set_wakeup_fd(-1)
        with contextlib.suppress(OSError):
            os.unlink(RECORD, dir_fd=self._folder)
        os.close(self._folder)
        if len(self._free) == SLOTS:
            self._watchdog.kill()
            self._reap()
        else:
            with contextlib.suppress(OSError):
                os.write(self._pipe, CLOSING)
            threading.Thread(target=self._reap, daemon=True).start()

    def _reap(self) -> None:
        self._watchdog.wait()
        self._watchdog.communicate()
