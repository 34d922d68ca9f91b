"""The fork server: a process that forks a worker for each request, and a host process for its candidate.

After a fork, both sides pay for each page that they touch. So the watching is left to the supervisor, which
does not fork, and the system call filter is installed here, once, for the workers to inherit.
"""

from __future__ import annotations

import _socket
import contextlib
import fcntl
import gc
import json
import os
import resource
import signal
import socket
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from ulmus.sandbox import kernel, landlock, process_tree, seccomp

# How a request is run: by a worker alone, with a host, or with a host and a worker that may take the next.
ALONE, WITH_HOST, STAYING = b"a", b"h", b"s"

_ENDING = struct.Struct("i?")  # the worker's wait status, and whether it has left no process behind
_STATUS = struct.Struct("i")
_KINDS = (socket.SOCK_SEQPACKET, socket.SOCK_STREAM)
_RESULT, _OWN_FOLDER = 3, 4  # descriptors in a worker


class Host(NamedTuple):
    """A worker's handle on the candidate's process, which is confined apart and never sees the request."""

    sockets: list[int]  # one for packets, and a stream
    wait: Callable[[], int]  # for its exit code


class Script(NamedTuple):
    job: Callable[[dict[str, Any], Host | None], tuple[str, bool]]  # gives JSON, and whether it could stay
    host: Callable[[list[int]], NoReturn]  # given the other ends of the sockets


class Files(NamedTuple):
    """The descriptors of the shared memory files that hold a request, its result and what it printed."""

    request: int
    result: int
    output: int


class Confinement(NamedTuple):
    rules: list[bytes]
    network: bool
    filter: bytes
    folder: str
    largest_file: int


class ForkServer:
    """The supervisor's handle on a fork server. `line` becomes readable when a worker has ended."""

    def __init__(self, script: Script, files: Files, confinement: Confinement) -> None:
        self.line, theirs = socket.socketpair()
        self.requests = 0
        supervisor, self.id = os.getpid(), os.fork()
        if not self.id:
            try:
                os.fchmod(files.output, 0o200)  # so that no process can read what another has printed
                output = os.open(f"/proc/self/fd/{files.output}", os.O_WRONLY | os.O_APPEND)
                for stream in (1, 2):
                    os.dup2(output, stream)
                kernel.die_with_parent(supervisor)
                self.line.close()
                _serve(script, files, confinement, theirs)
            except BaseException as error:
                os.write(2, f"{type(error).__name__}: {error}\n".encode())
            finally:
                os._exit(1)
        theirs.close()
        self.listeners = socket.recv_fds(self.line, 1, 1)[1]  # none if it has failed

    def start_worker(self, how: bytes) -> None:
        self.requests += 1
        try:
            self.line.send(how)
        except ConnectionError:
            return  # `ending` tells of it

    def ending(self) -> tuple[int, bool]:
        """Return the worker's exit code, and whether the fork server may be used again."""
        try:
            status, alone = _ENDING.unpack(self.line.recv(_ENDING.size))
        except (struct.error, ConnectionError):
            return 1, False
        return os.waitstatus_to_exitcode(status), alone

    def close(self) -> None:
        """Close the filter's listener, after which none of the server's processes can leave its group."""
        self.line.close()
        while self.listeners:
            os.close(self.listeners.pop())


def _serve(script: Script, files: Files, confinement: Confinement, supervisor: socket.socket) -> None:
    ruleset = landlock.ruleset(confinement.rules, network=confinement.network)
    kept = files.request, files.result, supervisor.fileno(), ruleset
    request, result, line, rules = (fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _OWN_FOLDER + 1) for low in kept)
    os.setsid()
    kernel.adopt_orphans()
    os.chdir(confinement.folder)
    resource.setrlimit(resource.RLIMIT_FSIZE, (confinement.largest_file, confinement.largest_file))
    listener = seccomp.install(confinement.filter, listen=True)
    socket.send_fds(supervisor, [b"."], [listener])
    os.close(listener)
    os.close(supervisor.detach())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(result, _RESULT, inheritable=False)
    restrict = landlock.restriction(rules, readable=_OWN_FOLDER)
    _close_all_but(sorted((request, line, rules)))

    myself = os.getpid()

    def fork(*unwanted: int) -> int:
        if not (child := kernel.fork()):
            kernel.die_with_parent(myself)
            os.dup2(own := os.open("/proc/self", os.O_PATH), _OWN_FOLDER)
            restrict()
            for descriptor in (own, _OWN_FOLDER, line, rules, *unwanted):
                os.close(descriptor)
        return child

    # Without the first, a host could signal a worker that waits for the next request.
    children = f"/proc/self/task/{myself}/children"
    may_stay = landlock.version() >= landlock.SIGNALS and os.path.exists(children)
    worker, channel = 0, None
    gc.freeze()  # a collection in a fork would copy every page
    while how := os.read(line, 1):
        how = WITH_HOST if how == STAYING and not may_stay else how
        if channel and how != STAYING:
            channel.close()
            os.waitpid(worker, 0)
        if not channel or how != STAYING:
            channel, far = _socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            if not (worker := fork(channel.fileno())):
                _work(script, request, far)
            far.close()
        host, ours = 0, []
        if how != ALONE:
            pairs = [_socket.socketpair(socket.AF_UNIX, kind) for kind in _KINDS]
            ours, theirs = ([pair[side].detach() for pair in pairs] for side in (0, 1))
            if not (host := fork(request, _RESULT, channel.fileno(), *ours)):
                script.host(theirs)
            _close(theirs)
        with contextlib.suppress(ConnectionError):
            socket.send_fds(channel, [how], ours)  # type: ignore[arg-type]
        _close(ours)
        status = _wait(worker, host, channel, how == STAYING)
        if status is None:
            with open(children, "rb", buffering=0) as listing:
                alone = listing.read(64).split() == [b"%d" % worker]
        else:
            channel.close()
            channel, alone = None, process_tree.childless()
        os.write(line, _ENDING.pack(status or 0, alone))


def _wait(worker: int, host: int, channel: _socket.socket, may_stay: bool) -> int | None:
    """Wait until the host has ended, and return the worker's wait status, or None if the worker stays."""
    while (ended := os.wait())[0] != worker:
        if ended[0] == host:
            host = 0
            with contextlib.suppress(ConnectionError):
                channel.send(_STATUS.pack(ended[1]))
                if may_stay and channel.recv(1):
                    return None
    if host:
        os.kill(host, signal.SIGKILL)
        os.waitpid(host, 0)
    return ended[1]


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _close_all_but(kept: list[int]) -> None:
    """Close all descriptors above `_OWN_FOLDER` but these. That one is reserved for a worker's folder."""
    os.dup2(0, _OWN_FOLDER)
    for low, high in zip([_OWN_FOLDER, *kept], [*kept, 2**16]):
        os.closerange(low + 1, high)


def _work(script: Script, request: int, channel: _socket.socket) -> NoReturn:
    def wait() -> int:
        return os.waitstatus_to_exitcode(_STATUS.unpack(channel.recv(_STATUS.size))[0])

    myself = os.getpid()
    while (message := socket.recv_fds(channel, _STATUS.size, 2))[0]:  # type: ignore[arg-type]
        how, sockets = message[:2]
        if len(how) > 1:  # how the last host ended
            continue
        text = os.pread(request, os.lseek(request, 0, os.SEEK_END), 0)
        result, can_stay = script.job(json.loads(text.decode()), Host(sockets, wait) if sockets else None)
        if os.getpid() != myself:  # a fork of the candidate's
            os._exit(1)
        os.pwrite(_RESULT, result.encode(), 0)
        if how != STAYING or not can_stay:
            break
        channel.send(b".")
    os._exit(0)
