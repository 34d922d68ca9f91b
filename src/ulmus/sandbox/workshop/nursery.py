"""The process that forks a worker for each order, and does next to nothing else.

After a fork, both sides pay for each page that they touch. So the watching is left to the foreman, which
does not fork, and the system call filter is installed here, once, for the workers to inherit.
"""

from __future__ import annotations

import fcntl
import gc
import json
import os
import resource
import socket
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from ulmus.sandbox import kernel, landlock, seccomp
from ulmus.sandbox.workshop import family

Job = Callable[[dict[str, Any]], str]  # from an order to its result in JSON
Fork = Callable[[], int]  # as `os.fork`, and the new process is confined apart from its parent
Start = Callable[[Fork], Job]  # runs in the worker before that is confined, and before it has the order

_ENDING = struct.Struct("i?")  # the worker's wait status, and whether it has left no process behind
_RESULT, _OWN_FOLDER = 3, 4  # descriptors in a worker


class Files(NamedTuple):
    """Descriptors of shared memory."""

    order: int
    result: int
    output: int


class Confinement(NamedTuple):
    rules: list[bytes]
    network: bool
    filter: bytes
    folder: str
    largest_file: int


class Nursery:
    """The foreman's side of it. `line` becomes readable when a worker has ended."""

    def __init__(self, start: Start, files: Files, confinement: Confinement) -> None:
        self.line, theirs = socket.socketpair()
        self.orders = 0
        foreman, self.id = os.getpid(), os.fork()
        if not self.id:
            try:
                os.fchmod(files.output, 0o200)  # so that no process can read what another has printed
                output = os.open(f"/proc/self/fd/{files.output}", os.O_WRONLY | os.O_APPEND)
                for stream in (1, 2):
                    os.dup2(output, stream)
                _bind_to(foreman)
                self.line.close()
                _serve(start, files, confinement, theirs)
            except BaseException as error:
                os.write(2, f"{type(error).__name__}: {error}\n".encode())
            finally:
                os._exit(1)
        theirs.close()
        self.listeners = socket.recv_fds(self.line, 1, 1)[1]  # none if it has failed

    def start_worker(self) -> None:
        self.orders += 1
        try:
            self.line.send(b".")
        except ConnectionError:
            return  # `ending` tells of it

    def ending(self) -> tuple[int, bool]:
        """The worker's exit code, and whether the nursery may be used again."""
        try:
            status, alone = _ENDING.unpack(self.line.recv(_ENDING.size))
        except (struct.error, ConnectionError):
            return 1, False
        return os.waitstatus_to_exitcode(status), alone

    def close(self) -> None:
        """From now on, none of its processes can leave its group."""
        self.line.close()
        while self.listeners:
            os.close(self.listeners.pop())


def _bind_to(parent: int) -> None:
    kernel.die_with_parent()
    if os.getppid() != parent:
        os._exit(1)


def _serve(start: Start, files: Files, confinement: Confinement, foreman: socket.socket) -> None:
    ruleset = landlock.ruleset(confinement.rules, network=confinement.network)
    kept = files.order, files.result, foreman.fileno(), ruleset
    order, result, line, rules = (fcntl.fcntl(low, fcntl.F_DUPFD, _OWN_FOLDER + 1) for low in kept)
    os.setsid()
    kernel.adopt_orphans()
    os.chdir(confinement.folder)
    resource.setrlimit(resource.RLIMIT_FSIZE, (confinement.largest_file, confinement.largest_file))
    listener = seccomp.install(confinement.filter, listen=True)
    socket.send_fds(foreman, [b"."], [listener])
    os.close(listener)
    os.close(foreman.detach())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(result, _RESULT, inheritable=False)
    restrict = landlock.restriction(rules, readable=_OWN_FOLDER)
    _close_all_but(sorted((order, line, rules)))

    def confine() -> None:
        os.dup2(own := os.open("/proc/self", os.O_PATH), _OWN_FOLDER)
        restrict()
        for descriptor in {own, _OWN_FOLDER, order, line, rules}:
            os.close(descriptor)

    def fork() -> int:
        if not (child := kernel.fork()):
            confine()
            os.close(_RESULT)
        return child

    myself = os.getpid()
    gc.freeze()  # a collection in a fork would copy every page
    while os.read(line, 1):
        if not (worker := kernel.fork()):
            _bind_to(myself)
            job = start(fork)
            text = os.pread(order, os.lseek(order, 0, os.SEEK_END), 0)
            confine()
            _work(job, text)
        while (ended := os.wait())[0] != worker:
            pass
        os.write(line, _ENDING.pack(ended[1], family.childless()))


def _close_all_but(kept: list[int]) -> None:
    """Besides those up to `_OWN_FOLDER`, which holds a place until a worker puts its folder there."""
    os.dup2(0, _OWN_FOLDER)
    for low, high in zip([_OWN_FOLDER, *kept], [*kept, 2**16]):
        os.closerange(low + 1, high)


def _work(job: Job, order: bytes) -> NoReturn:
    myself = os.getpid()
    result = job(json.loads(order.decode())).encode()
    if os.getpid() != myself:  # a fork of the candidate's
        os._exit(1)
    os.pwrite(_RESULT, result, 0)
    os._exit(0)
