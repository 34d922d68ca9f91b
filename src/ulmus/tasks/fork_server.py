"""Forks the worker processes of a task file, each under a supervisor that ends it with all it started.

A worker belongs to the run's process group, so Ctrl-Z stops it. The server and the supervisors do not, so
they are there to clean up after `kill -9` of that group. Both act when their socket to the run is closed.
"""

import contextlib
import gc
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

from ulmus.core.errors import UlmusError
from ulmus.sandbox import process_tree

Work = Callable[..., None]  # what a worker does with the file descriptors that it was given

_MAX_DESCRIPTORS = 4
_TO_EXIT = 2.0  # seconds for an idle worker to exit by itself, and then for its sandbox to clean up


class Supervised:
    """The run's handle on one worker process, through that worker's supervisor."""

    def __init__(self, supervisor: socket.socket) -> None:
        self._supervisor = supervisor

    def end(self, *, gently: bool = False) -> None:
        """Kill the worker and all it started, from any thread. `gently` first gives it a moment to exit."""
        with contextlib.suppress(OSError):
            if gently:
                self._supervisor.send(b"g", socket.MSG_NOSIGNAL)
            self._supervisor.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        """Wait until nothing is left of the worker, and return its exit code."""
        with self._supervisor, contextlib.suppress(OSError, ValueError):
            return int(self._supervisor.recv(16))
        return -signal.SIGKILL  # the supervisor was killed, which kills the worker


class ForkServer:
    """The run's handle on the process that forks workers, which ends when this is closed or collected."""

    def __init__(self, requests: socket.socket, reap: Callable[[], object]) -> None:
        self._requests = requests
        self.close = weakref.finalize(self, _close, requests, reap, os.getpid())

    @classmethod
    def forked(cls, work: Work) -> "ForkServer | None":
        """Fork the server from this process, or return None if it has threads that a fork would lack."""
        if sys.platform != "linux" or threading.active_count() > 1:
            return None
        ours, theirs = socket.socketpair()
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            with contextlib.suppress(AttributeError, OSError, ValueError):
                stream.flush()  # type: ignore[union-attr]
        with theirs, warnings.catch_warnings(action="ignore"):  # of the threads that are counted below
            process = _fork(lambda: serve(theirs.detach(), work), closing=[ours])
        server = cls(ours, lambda: os.waitpid(process, 0))
        if len(os.listdir("/proc/self/task")) == 1:  # by now, OpenBLAS has ended its own threads for the fork
            return server
        os.kill(process, signal.SIGKILL)
        server.close()
        return None

    @classmethod
    def spawned(cls, work: Work, folder: str, environment: Mapping[str, str]) -> "ForkServer":
        """Start the server in a new interpreter, which imports `work`."""
        ours, theirs = socket.socketpair()
        script = (
            f"import sys; sys.path[:] = {sys.path!r}\n"
            f"from {__name__} import serve\nfrom {work.__module__} import {work.__name__} as work\n"
            f"serve({theirs.fileno()}, work, {os.getpgrp()})"
        )
        with theirs:
            command = [sys.executable, *subprocess._args_from_interpreter_flags(), "-c", script]  # type: ignore[attr-defined]
            process = subprocess.Popen(
                command, cwd=folder, env=environment, pass_fds=[theirs.fileno()], process_group=0
            )
        return cls(ours, process.wait)

    def start(self, descriptors: Sequence[int]) -> Supervised:
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(self._requests, [b"w"], [theirs.fileno(), *descriptors])
        except OSError:
            ours.close()
            raise UlmusError(
                "The process that starts the scorer's workers has died, perhaps for lack of memory. "
                "Finished work is saved: run the same command to carry on."
            ) from None
        return Supervised(ours)


def _close(requests: socket.socket, reap: Callable[[], object], owner: int) -> None:
    if os.getpid() == owner:
        with requests, contextlib.suppress(OSError):
            requests.shutdown(socket.SHUT_RDWR)
            reap()


def _fork(main: Callable[[], None], closing: Sequence[socket.socket] = ()) -> int:
    def run() -> NoReturn:
        code = 1
        try:
            for one in closing:
                one.close()
            main()
            code = 0
        except Exception:
            traceback.print_exc(file=sys.__stderr__)
        finally:  # the caller's code and exit handlers must not run twice
            os._exit(code)

    return os.fork() or run()


def serve(descriptor: int, work: Work, group: int | None = None) -> None:
    """Fork a supervised worker for each request. `group` is the run's process group, by default ours."""
    group = group or os.getpgrp()
    os.setpgid(0, 0)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    gc.freeze()  # a collection in a fork would copy every page
    with socket.socket(fileno=descriptor) as requests, contextlib.suppress(ConnectionError):
        while descriptors := socket.recv_fds(requests, 1, _MAX_DESCRIPTORS)[1]:
            for one in descriptors:
                os.set_inheritable(one, False)
            _fork(lambda: _supervise(work, group, *descriptors), closing=[requests])
            for one in descriptors:
                os.close(one)
            process_tree.childless()  # reaps the supervisors that have ended
    until = time.monotonic() + 3 * _TO_EXIT
    while not process_tree.childless() and time.monotonic() < until:
        time.sleep(0.002)


def _supervise(work: Work, group: int, descriptor: int, *descriptors: int) -> None:
    from ulmus.sandbox import kernel  # which only Linux can import

    def become_worker() -> None:
        kernel.die_with_parent(supervisor)
        signal.signal(signal.SIGINT, lambda *_: None)  # unlike SIG_IGN, subprocesses do not inherit this
        os.setpgid(0, group)
        work(*descriptors)

    def end_when_told() -> None:
        with contextlib.suppress(OSError):
            if run.recv(1):
                time.sleep(_TO_EXIT)
        if not has_ended.is_set():
            os.kill(worker, signal.SIGKILL)

    run, has_ended, supervisor = socket.socket(fileno=descriptor), threading.Event(), os.getpid()
    kernel.adopt_orphans()
    worker = _fork(become_worker, closing=[run])
    for one in descriptors:
        os.close(one)
    threading.Thread(target=end_when_told, daemon=True).start()
    while (ended := os.wait())[0] != worker:
        pass
    has_ended.set()
    _end_descendants()
    with contextlib.suppress(OSError):
        run.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))


def _end_descendants() -> None:
    """Kill all descendants. Those in their own sessions go last, so that sandboxes can remove their files."""
    until, strangers = time.monotonic() + _TO_EXIT, set[int]()
    while not process_tree.childless():
        for process in process_tree.descendants(strangers):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(process.id) == os.getsid(0) or time.monotonic() > until:
                    try:
                        os.kill(process.id, signal.SIGKILL)
                    except PermissionError:  # it runs as another user
                        if time.monotonic() > until + _TO_EXIT:
                            return
        time.sleep(0.005)
