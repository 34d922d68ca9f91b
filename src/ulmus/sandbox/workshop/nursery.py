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

    def __init__(self, job: Job, files: Files, confinement: Confinement) -> None:
        self.line, theirs = socket.socketpair()
        self.orders = 0
        foreman, self.id = os.getpid(), os.fork()
        if not self.id:
            try:
                for stream in (1, 2):
                    os.dup2(files.output, stream)
                _bind_to(foreman)
                self.line.close()
                _serve(job, files, confinement, theirs)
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


def _serve(job: Job, files: Files, confinement: Confinement, foreman: socket.socket) -> None:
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
    myself = os.getpid()
    gc.freeze()  # a collection in a fork would copy every page
    while os.read(line, 1):
        if not (worker := kernel.fork()):
            _bind_to(myself)
            os.dup2(os.open("/proc/self", os.O_PATH), _OWN_FOLDER)
            restrict()
            _work(job, os.pread(order, os.lseek(order, 0, os.SEEK_END), 0))
        while (ended := os.wait())[0] != worker:
            pass
        os.write(line, _ENDING.pack(ended[1], family.childless()))


def _work(job: Job, order: bytes) -> NoReturn:
    os.closerange(_RESULT + 1, 2**16)
    myself = os.getpid()
    result = job(json.loads(order.decode())).encode()
    if os.getpid() != myself:  # a fork of the candidate's
        os._exit(1)
    os.pwrite(_RESULT, result, 0)
    os._exit(0)
