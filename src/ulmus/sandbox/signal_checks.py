"""Stops a candidate from signalling other processes on kernels before 6.12, where Landlock cannot."""

import contextlib
import os
import select
import socket
import time

from ulmus.sandbox import seccomp
from ulmus.sandbox.evaluator.syscall_filter import SyscallChecker

_NEXT_SIGNAL = 2  # milliseconds to wait for another: a pool ends its workers one after another


class SignalChecks:
    """Lets the watchdog approve each `kill`. One waits for `serve`, unless aimed at the first process."""

    def __init__(self) -> None:
        self._checker = SyscallChecker([])
        self._ours, self._theirs = socket.socketpair()
        self._ours.setblocking(False)
        self._listeners: list[int] = []

    def install(self, calls: bytes) -> None:
        """In the candidate's process: install its filter, and hand the listener to the watchdog."""
        socket.send_fds(self._theirs, [b"."], [seccomp.install(calls, listen=True)])

    def serve(self, seconds: float) -> None:
        """Answer the calls that are waiting, for that long at most."""
        until, patience = time.monotonic() + seconds, 0
        for listener in self._received():
            waiting = select.poll()
            waiting.register(listener, select.POLLIN)
            while time.monotonic() < until and (listener, select.POLLIN) in waiting.poll(patience):
                self._checker.serve(listener)
                patience = _NEXT_SIGNAL

    def forget(self) -> None:
        """Close the listener of a candidate that has ended."""
        for listener in self._received():
            os.close(listener)
        self._listeners = []

    def _received(self) -> list[int]:
        with contextlib.suppress(BlockingIOError):
            self._listeners = self._listeners or socket.recv_fds(self._ours, 1, 1)[1]
        return self._listeners
