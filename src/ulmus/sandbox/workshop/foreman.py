"""The warm server of a workshop. It forks a confined process for each order, and ends all that this starts.

An order is a line of JSON on the standard input. The job's result and its printing go to two shared
memory files, and the foreman answers with a line of JSON. If the driver dies, the foreman cleans up.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import json
import os
import resource
import runpy
import select
import socket
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from ulmus.sandbox import kernel, landlock, scratch, seccomp
from ulmus.sandbox.limits import MB, Limits
from ulmus.sandbox.workshop import family, mediation
from ulmus.sandbox.workshop.bench import Bench

_TICK = 0.05  # seconds between looks at the processes
_DISK_SHARE = 0.05  # of the time, at most, goes to measuring files
_SHARED_MEMORY = "/dev/shm"  # where multiprocessing keeps its locks
_RULESET_LIFE = 64  # orders; each adds its own folder in /proc, which dies with it
_DESCRIPTOR = socket.SOL_SOCKET, socket.SCM_RIGHTS
_RESULT = 3  # the descriptor in the job's process

Job = Callable[[dict[str, Any]], Any]


class Foreman:
    def __init__(self, plan: dict[str, Any], bench: Bench, result: int, output: int) -> None:
        self.bench, self.result, self.output = bench, result, output
        self.limits, self.network = Limits(*plan["limits"]), plan["network"]
        shared = [_SHARED_MEMORY] if _mount_if_possible(bench.shared_memory, _SHARED_MEMORY) else []
        writable = [*bench.writable, *shared, *plan["write"]]
        self.rules = [
            *landlock.grants([*plan["read"], bench.root], landlock.RUN),
            *landlock.grants(writable, landlock.BUILD),
            *landlock.grants(plan["devices"], landlock.DRIVE),
        ]
        self.filter = mediation.build(network=self.network, gpu=plan["gpu"], abi=landlock.version())
        self.install_filter = seccomp.listening(self.filter)
        self.mediator = mediation.Mediator([os.path.realpath(folder) for folder in writable])
        self.ours, self.theirs = socket.socketpair()
        self.strangers: set[int] = set()
        self.ruleset = landlock.ruleset(self.rules, network=self.network)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        kernel.adopt_orphans()
        kernel.drop_privileges()

    def serve(self, job: Job) -> None:
        """Until the driver hangs up, which raises `BrokenPipeError`."""
        gc.freeze()  # a collection in a fork would copy every page
        self.carry_out(_try_to_escape, lambda: b'{"timeout": 60}')
        for count in itertools.count(1):
            if count % _RULESET_LIFE == 0:
                os.close(self.ruleset)
                self.ruleset = landlock.ruleset(self.rules, network=self.network)
            self.bench.restore()
            self.carry_out(job, self.next_order)

    def next_order(self) -> bytes:
        if not (line := sys.stdin.buffer.readline()):
            raise BrokenPipeError
        for file in (self.result, self.output):  # the driver has read them by now
            os.ftruncate(file, 0)
            os.lseek(file, 0, os.SEEK_SET)
        return line

    def carry_out(self, job: Job, next_order: Callable[[], bytes]) -> None:
        """The worker is forked and confined while the driver is still busy with the last answer."""
        self.mediator.wanted_network = False
        foreman, cores, (inbox, outbox) = os.getpid(), os.sched_getaffinity(0), os.pipe()
        os.sched_setaffinity(0, {kernel.current_core()})  # it starts faster where its pages are in the cache
        worker = kernel.fork()
        os.sched_setaffinity(0, cores)
        if not worker:
            self.become_worker(foreman, job, inbox)
        try:
            os.close(inbox)
            order = next_order()
            with contextlib.suppress(BrokenPipeError), open(outbox, "wb") as pipe:  # `watch` says why
                pipe.write(order)
            state, detail = self.watch(worker, time.monotonic() + json.loads(order)["timeout"])
        finally:
            family.end_all()
        sizes = [os.fstat(file).st_size for file in (self.result, self.output)]
        os.write(1, json.dumps([state, detail, self.mediator.wanted_network, *sizes]).encode() + b"\n")

    def watch(self, worker: int, deadline: float) -> tuple[str, Any]:
        """The listener is closed on return, so no process can leave its group from then on."""
        with contextlib.ExitStack() as descriptors:
            events, ended = select.poll(), kernel.on_exit(worker)
            descriptors.callback(os.close, ended)
            for descriptor in (0, ended, self.ours.fileno()):
                events.register(descriptor, select.POLLIN)
            look = measure = time.monotonic() + _TICK
            while (now := time.monotonic()) < deadline:
                ready = dict(events.poll(1000 * max(0, min(look, deadline) - now)))
                if 0 in ready:  # the driver has hung up
                    raise BrokenPipeError
                if ready.pop(self.ours.fileno(), None):
                    for listener in socket.recv_fds(self.ours, 1, 1)[1]:
                        descriptors.callback(os.close, listener)
                        events.register(listener, select.POLLIN)
                if ended in ready or now >= look:
                    if (code := (family.reap() or {}).get(worker)) is not None:
                        return "ended", code
                    processes = family.descendants(self.strangers)
                    if excess := self.excess(processes):
                        return "limit", excess
                    look = time.monotonic() + _TICK
                    if now >= measure and (excess := self.disk_excess(processes)):
                        return "limit", excess
                    if now >= measure:
                        measure = now + (time.monotonic() + _TICK - look) / _DISK_SHARE
                for listener, event in ready.items():
                    if listener != ended and event & select.POLLIN:
                        self.mediator.serve(listener)
                    elif listener != ended:  # its last process is ending
                        events.unregister(listener)
            return "timeout", None

    def excess(self, processes: list[family.Process]) -> str:
        limits = self.limits
        if os.fstat(self.output).st_size > limits.output:
            return f"it printed more than {limits.output / MB:g} MB"
        if sum(process.threads for process in processes) > limits.threads:
            return f"it started more than {limits.threads} processes and threads"
        at_most = sum(process.memory for process in processes)
        if at_most > limits.memory and sum(family.own_memory(p.id) for p in processes) > limits.memory:
            return f"it used more than {limits.memory / MB:g} MB of memory"
        return ""

    def disk_excess(self, processes: list[family.Process]) -> str:
        unlinked = scratch.unlinked(process.id for process in processes)
        return scratch.excess(self.bench.writable, self.limits, unlinked.values())

    def become_worker(self, foreman: int, job: Job, inbox: int) -> NoReturn:
        try:
            os.setsid()
            kernel.die_with_parent()
            if os.getppid() != foreman:
                os._exit(1)
            for source, target in ((inbox, 0), (self.output, 1), (self.output, 2)):
                os.dup2(source, target)
            landlock.allow_reading(self.ruleset, "/proc/self")
            landlock.restrict(self.ruleset)
            resource.setrlimit(resource.RLIMIT_FSIZE, (self.limits.scratch, self.limits.scratch))
            listener = self.install_filter().to_bytes(4, sys.byteorder)
            self.theirs.sendmsg([b"."], [(*_DESCRIPTOR, listener)])
            os.dup2(self.result, _RESULT, inheritable=False)
            os.closerange(_RESULT + 1, 2**16)
            os.chdir(self.bench.task)
            myself = os.getpid()
            order = b""
            while part := os.read(0, 2**16):  # which leaves the job an empty input
                order += part
            result = json.dumps(job(json.loads(order))).encode()
            if os.getpid() == myself:  # and not a fork of the candidate's
                os.pwrite(_RESULT, result, 0)
                os._exit(0)
        except BaseException as error:
            os.write(2, f"{type(error).__name__}: {error}\n".encode())
        finally:
            os._exit(1)


def _mount_if_possible(folder: str, target: str) -> bool:
    """Where this is forbidden, the attempt leaves a process unable to make files. So a fork tries first."""
    if not os.path.isdir(target) or folder.startswith(target + os.sep):
        return False
    scout = os.fork()
    if not scout:
        try:
            kernel.mount_privately(folder, target)
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(scout, 0)[1]:
        return False
    kernel.mount_privately(folder, target)
    return True


def _try_to_escape(order: dict[str, Any]) -> str | None:
    foreman = os.getppid()
    attempts: dict[str, Callable[[], object]] = {
        "read another process": lambda: os.open(f"/proc/{foreman}/environ", os.O_RDONLY),
        "signal a process": lambda: os.kill(foreman, 0),
        "change a file's mode": lambda: os.chmod(".", 0o700),
    }
    for name, attempt in attempts.items():
        with contextlib.suppress(PermissionError):
            attempt()
            return name
    return None


def main(top: str, result: int, output: int) -> None:
    try:
        plan = json.loads(sys.stdin.buffer.readline())
        bench = Bench(top, plan["task"])
        foreman = Foreman(plan, bench, result, output)
        with contextlib.redirect_stdout(sys.stderr):
            job = runpy.run_path(plan["script"])["prepare"](plan["settings"], bench)
        for name in [name for name in sys.modules if name.partition(".")[0] == "ulmus"]:
            del sys.modules[name]  # these are bare stand-ins, and the evaluator may want the real ones
        with contextlib.suppress(BrokenPipeError):
            foreman.serve(job)
    finally:
        scratch.remove(top)
