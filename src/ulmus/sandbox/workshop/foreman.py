"""The warm server of a workshop. It watches a confined worker for each order, and ends all that this starts.

An order is a line of JSON on the standard input. The job's result and its printing go to two shared
memory files, and the foreman answers with a line of JSON. If the driver dies, the foreman cleans up.
"""

from __future__ import annotations

import contextlib
import json
import os
import resource
import runpy
import select
import sys
import time
from collections.abc import Callable
from typing import Any

from ulmus.sandbox import kernel, landlock, scratch, seccomp
from ulmus.sandbox.limits import Limits
from ulmus.sandbox.workshop import family, mediation
from ulmus.sandbox.workshop.bench import Bench
from ulmus.sandbox.workshop.nursery import ALONE, STAYING, WITH_HOST, Confinement, Files, Nursery, Script

_TICK = 0.05  # seconds between looks at the processes
_STANDSTILL = 1.0  # seconds. If a tick takes so long, all was suspended, and the time is not counted
_DISK_SHARE = 0.05  # of the time, at most, goes to measuring files
_SHARED_MEMORY = "/dev/shm"  # where multiprocessing keeps its locks
_NURSERY_LIFE = 128  # orders; each adds a rule to its Landlock ruleset


class Foreman:
    def __init__(self, plan: dict[str, Any], bench: Bench, result: int, output: int) -> None:
        command = kernel.syscall(seccomp.number("memfd_create"), b"ulmus-order", 1)  # conda's `os` lacks it
        self.bench, self.files = bench, Files(command, result, output)
        self.limits = Limits(*plan["limits"])
        shared = [_SHARED_MEMORY] if _mount_if_possible(bench.shared_memory, _SHARED_MEMORY) else []
        writable = [*bench.writable, *shared, *plan["write"]]
        rules = [
            *landlock.grants([*plan["read"], bench.root], landlock.RUN),
            *landlock.grants(writable, landlock.BUILD),
            *landlock.grants(plan["devices"], landlock.DRIVE),
        ]
        calls = mediation.build(network=plan["network"], gpu=plan["gpu"], abi=landlock.version())
        self.confinement = Confinement(rules, plan["network"], calls, bench.task, self.limits.scratch)
        self.mediator = mediation.Mediator([os.path.realpath(folder) for folder in writable])
        self.nursery: Nursery | None = None
        self.strangers: set[int] = set()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        kernel.adopt_orphans()
        kernel.drop_privileges()

    def serve(self, script: Script) -> None:
        try:
            self.nursery = Nursery(
                script._replace(job=lambda *_: (_try_to_escape(), False)), self.files, self.confinement
            )
            self.carry_out(self.nursery, b'{"timeout": 60}')
            self.end_all()
            while True:
                self.bench.restore()
                # It is forked before the order is read, so that only a worker ever holds that.
                self.nursery = self.nursery or Nursery(script, self.files, self.confinement)
                if not (command := sys.stdin.buffer.readline()):
                    return
                self.carry_out(self.nursery, command)
        finally:
            self.end_all()

    def carry_out(self, nursery: Nursery, command: bytes) -> None:
        for file in self.files if nursery.listeners else ():  # one that has failed has printed why
            os.ftruncate(file, 0)
        os.pwrite(self.files.command, command, 0)
        self.mediator.begin(nursery.id)
        fields = json.loads(command)
        nursery.start_worker(ALONE if not fields.get("host") else STAYING if fields["stay"] else WITH_HOST)
        state, detail, alone = self.watch(nursery, time.monotonic() + fields["timeout"])
        if not alone or nursery.commands == _NURSERY_LIFE:
            self.end_all()
        self.bench.note_uses()
        sizes = [os.fstat(file).st_size for file in (self.files.result, self.files.output)]
        os.write(1, json.dumps([state, detail, self.mediator.wanted_network, *sizes]).encode() + b"\n")

    def end_all(self) -> None:
        if self.nursery:
            self.nursery.close()
        self.nursery = None
        family.end_all()

    def watch(self, nursery: Nursery, deadline: float) -> tuple[str, Any, bool]:
        """How the worker ended, and whether no process of its is left."""
        events, ended = select.poll(), nursery.line.fileno()
        for descriptor in (0, ended, *nursery.listeners):
            events.register(descriptor, select.POLLIN)
        look = measure = time.monotonic() + _TICK
        while (now := time.monotonic()) < deadline:
            ready = dict(events.poll(1000 * max(0, min(look, deadline) - now)))
            if (waited := time.monotonic() - now) > _STANDSTILL:
                deadline += waited
            if 0 in ready:  # the driver has hung up
                raise BrokenPipeError
            if ended in ready:
                return "ended", *nursery.ending()
            if now >= look:
                processes = family.descendants(self.strangers)
                if excess := family.excess(processes, self.files.output, self.limits):
                    return "limit", excess, False
                look = time.monotonic() + _TICK
                if now >= measure and (excess := self.disk_excess(processes)):
                    return "limit", excess, False
                if now >= measure:
                    measure = now + (time.monotonic() + _TICK - look) / _DISK_SHARE
            for listener in (descriptor for descriptor, event in ready.items() if event & select.POLLIN):
                self.mediator.serve(listener)
        return "timeout", None, False

    def disk_excess(self, processes: list[family.Process]) -> str:
        unlinked = scratch.unlinked(process.id for process in processes)
        return self.bench.excess(self.limits, unlinked.values())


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


def _try_to_escape() -> str:
    parent = os.getppid()
    attempts: dict[str, Callable[[], object]] = {
        "read another process": lambda: os.open(f"/proc/{parent}/environ", os.O_RDONLY),
        "signal a process": lambda: os.kill(parent, 0),
        "change a file's mode": lambda: os.chmod(".", 0o700),
    }
    for name, attempt in attempts.items():
        with contextlib.suppress(PermissionError):
            attempt()
            return json.dumps(name)
    return "null"


def main(top: str, result: int, output: int) -> None:
    try:
        plan = json.loads(sys.stdin.buffer.readline())
        bench = Bench(top, plan["task"])
        foreman = Foreman(plan, bench, result, output)
        with contextlib.redirect_stdout(sys.stderr):
            script = Script(*runpy.run_path(plan["script"])["prepare"](plan["settings"], bench, True))
        for name in [name for name in sys.modules if name.partition(".")[0] == "ulmus"]:
            del sys.modules[name]  # these are bare stand-ins, and the evaluator may want the real ones
        with contextlib.suppress(BrokenPipeError):
            foreman.serve(script)
    finally:
        scratch.remove(top)
