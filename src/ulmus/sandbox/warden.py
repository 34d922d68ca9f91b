"""The warm server: it forks one confined process for each candidate, and owns that process's clock.

Requests and answers lie in a shared memory file that the warden never reads, so no candidate inherits
another's data. A candidate runs only during a call: it is woken with SIGCONT, and the call ends when
the kernel reports that all its threads have stopped. The warden then answers with one line,
`STATE SECONDS DETAIL`. If the driver dies, the warden ends the candidate and removes its files.
"""

import contextlib
import gc
import os
import resource
import select
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NoReturn

from ulmus.sandbox import kernel, landlock, plain, scratch, seccomp
from ulmus.sandbox.guest import Guest
from ulmus.sandbox.limits import MB, SYSTEM_FILES, Limits

_TICK = 0.02  # seconds between looks at what a running candidate uses
_WARM_UP = (
    "import math, numpy as np\ndef f(): return [{0: 0.5}, np.sqrt(np.arange(9.0) * 2 + 1)[np.ones(9) > 0]]"
)
_MAILBOX = 3  # the descriptor of the shared file in a candidate's process


class Warden:
    def __init__(self, mailbox: int, output: int, folder: str, limits: Limits) -> None:
        self.mailbox, self.output, self.folder, self.limits = mailbox, output, folder, limits
        self.candidate = 0  # its process id, while it lives
        self.shared = [os.fstat(file).st_ino for file in (mailbox, output)]
        self.cores = os.sched_getaffinity(0)
        self.null = os.open(os.devnull, os.O_RDONLY)
        self.hide_files = self.walls()
        self.filter = seccomp.build()
        self.guest = Guest()
        for _ in range(10):  # pay for first uses once, not in each fork
            self.guest.answer(plain.dumps(["load", "", {"": _WARM_UP}, 0]))
            self.guest.answer(plain.dumps(["call", "f", [], {}]))
        self.guest = Guest()
        with open("/proc/self/statm") as sizes:
            self.address_space = int(sizes.read().split()[0]) * resource.getpagesize() + limits.memory
        os.chdir(folder)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        gc.freeze()  # a collection in a fork would copy every page

    def walls(self) -> Callable[[], None]:
        """What a fork calls, to be left with no files but the libraries and its folder."""
        libraries = [*sys.path, os.path.join(sys.base_prefix, "lib"), *SYSTEM_FILES, "/dev/urandom"]
        writable = landlock.grants([self.folder, os.devnull], landlock.WRITE)
        rules = landlock.ruleset(landlock.grants(libraries, landlock.READ) + writable)
        make_home(self.folder)
        kernel.drop_privileges()
        return lambda: landlock.restrict(rules)

    def serve(self) -> None:
        os.write(1, b"ready 0 \n")
        while order := os.read(0, 64).split():
            if order[0] == b"end":
                self.end()
                os.write(1, b"ended 0 \n")
            else:
                os.write(1, self.run(float(order[1])))

    def run(self, allowed: float) -> bytes:
        started = time.monotonic()
        self.wake()
        state, detail = self.watch(started + allowed)
        seconds = time.monotonic() - started
        if state == "answered" and (excess := self.excess()):
            state, detail = "limit", excess
        if state != "answered":
            self.kill()
        return f"{state} {seconds} {detail}\n".encode()

    def wake(self) -> None:
        if self.candidate:
            os.kill(self.candidate, signal.SIGCONT)
            return
        # A short candidate costs a fifth less if it is born, run and buried on one core.
        self.keep_to({kernel.current_core()}, 0)
        warden = os.getpid()
        self.candidate = kernel.fork()
        if not self.candidate:
            self.become_candidate(warden)

    def watch(self, deadline: float) -> tuple[str, str]:
        while True:
            signalled = signal.sigtimedwait([signal.SIGCHLD], min(_TICK, max(0, deadline - time.monotonic())))
            changed, status = os.waitpid(self.candidate, os.WNOHANG | os.WUNTRACED)
            if changed and os.WIFSTOPPED(status):
                return "answered", ""
            if changed:
                self.candidate = 0
                return "crash", str(os.waitstatus_to_exitcode(status))
            if time.monotonic() >= deadline:
                return "timeout", ""
            if not signalled and select.select([0], [], [], 0)[0]:  # the driver has hung up
                raise BrokenPipeError
            if not signalled and (excess := self.excess(mappings=True)):
                return "limit", excess
            if not signalled:  # not a short one
                self.keep_to(self.cores, 0, *map(int, os.listdir(f"/proc/{self.candidate}/task")))

    @staticmethod
    def keep_to(cores: set[int], *threads: int) -> None:
        for thread in threads:
            with contextlib.suppress(OSError):  # it has ended, or the machine's cores have changed
                os.sched_setaffinity(thread, cores)

    def excess(self, *, mappings: bool = False) -> str:
        """Which limit the candidate has passed, among those that the kernel cannot hold it to."""
        limits, process = self.limits, f"/proc/{self.candidate}"
        if os.fstat(self.output).st_size > limits.output:
            return f"it printed more than {limits.output / MB:g} MB"
        if os.stat(f"{process}/task").st_nlink - 2 > limits.threads:
            return f"it started more than {limits.threads} threads"
        deleted = scratch.unlinked([self.candidate])
        for shared in self.shared:  # these have limits of their own
            deleted.pop(shared, None)
        if mappings:
            with contextlib.suppress(OSError), open(f"{process}/maps", errors="replace") as lines:
                for line in lines:
                    if self.folder in line and line.endswith("(deleted)\n"):  # its size cannot be seen
                        deleted.setdefault(int(line.split()[4]), limits.scratch + 1)
        return scratch.excess([self.folder], limits, deleted.values())

    def kill(self) -> None:
        if self.candidate:
            os.kill(self.candidate, signal.SIGKILL)
            os.waitpid(self.candidate, 0)
            self.candidate = 0

    def end(self) -> None:
        self.kill()
        self.keep_to(self.cores, 0)
        scratch.empty(self.folder)

    def become_candidate(self, warden: int) -> NoReturn:
        try:
            kernel.die_with_parent()
            if os.getppid() != warden:
                os._exit(1)
            self.hide_files()
            for source, target in (
                (self.null, 0),
                (self.output, 1),
                (self.output, 2),
                (self.mailbox, _MAILBOX),
            ):
                os.dup2(source, target)
            os.closerange(_MAILBOX + 1, 2**16)
            largest_file = max(self.limits.scratch, self.limits.result) + 1
            resource.setrlimit(resource.RLIMIT_AS, (self.address_space, self.address_space))
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
            seccomp.install(self.filter)
            myself = os.getpid()
            while True:
                answer = self.guest.answer(os.pread(_MAILBOX, os.fstat(_MAILBOX).st_size, 0))
                os.ftruncate(_MAILBOX, 0)
                os.pwrite(_MAILBOX, answer, 0)
                os.kill(myself, signal.SIGSTOP)
        finally:
            os._exit(1)


def make_home(folder: str) -> None:
    os.environ.update(HOME=folder, TMPDIR=folder)
    tempfile.tempdir = folder


def main(mailbox: int, output: int, limits: list[int]) -> None:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="ulmus-"))
    try:
        warden = Warden(mailbox, output, folder, Limits(*limits))
        try:
            with contextlib.suppress(BrokenPipeError):
                warden.serve()
        finally:
            warden.end()
    finally:
        os.rmdir(folder)
