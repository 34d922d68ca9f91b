"""The watchdog inside gVisor, which has no Landlock and shares no memory with the driver.

A fork is confined with chroot instead, and the mailbox's contents go through the pipes.
A request is `ACTION SECONDS SIZE`, padded, and then that many bytes. An answer is the watchdog's line, a line
with a size, and that many bytes.
"""

import contextlib
import mmap
import os
import signal
import stat
from collections.abc import Callable
from pathlib import Path

from ulmus.sandbox import kernel, process_tree, seccomp
from ulmus.sandbox.limits import Limits
from ulmus.sandbox.usage import Usage
from ulmus.sandbox.watchdog import Watchdog

_DEVICES = {"null": 3, "urandom": 9}  # with their minor numbers
_HARDWARE = (
    "/proc/cpuinfo",
    "/proc/meminfo",
    *(f"/sys/devices/system/cpu/{name}" for name in ("online", "possible", "present")),
)


class _InnerUsage(Usage):
    def memory_counted_once(self, members: list[int]) -> int:
        """Return the whole container's memory, since gVisor does not divide shared pages among processes."""
        with open("/proc/meminfo") as lines:
            return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("AnonPages:"))


class InnerWatchdog(Watchdog):
    MAPPED_FILES = 0  # gVisor does not hold a process to RLIMIT_DATA
    USAGE = _InnerUsage

    def __init__(self, root: str, home: str, limits: Limits) -> None:
        self.root = root
        super().__init__(os.memfd_create("mailbox"), os.memfd_create("output"), root + home, home, limits)

    def confinement(self) -> tuple[Callable[[], None], bytes]:
        for name, minor in _DEVICES.items():
            os.mknod(f"{self.root}/dev/{name}", stat.S_IFCHR | 0o600, os.makedev(1, minor))
        for path in filter(os.path.exists, _HARDWARE):
            (copy := Path(self.root + path)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(Path(path).read_bytes())
        for top in ("dev", "proc", "sys"):  # nothing may be left there for the next candidate
            for place in (Path(self.root, top), *Path(self.root, top).rglob("*")):
                if not place.is_char_device():
                    place.chmod(0o500)
        # The watchdog, by its id, by its group or as one of all, is the only other process in the container.
        others = tuple(target & 0xFFFFFFFF for target in (os.getpid(), -os.getpgrp(), -1))
        signals = seccomp.by_argument(0, others, seccomp.DENY, seccomp.ALLOW)
        return self.shut_in, seccomp.build(signals, unix_sockets=True)

    def shut_in(self) -> None:
        os.chroot(self.root)
        kernel.drop_privileges()

    @staticmethod
    def keep_to(cores: set[int], *threads: int) -> None:
        pass  # gVisor's cores are not the machine's

    def kill_processes(self) -> None:
        while not process_tree.childless():
            with contextlib.suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)  # all in the container but this one
            signal.sigtimedwait([signal.SIGCHLD], 0.001)

    def relay(self, request_size: int) -> None:
        self.answer(b"ready 0 \n")
        while request := os.read(0, request_size).split():
            if request[0] == b"run":
                self.deliver(int(request[2]))
                line = self.run(float(request[1]))
                self.answer(line, self.mailbox if self.candidate else None, self.limits.result + 1)
            elif request[0] == b"output":
                self.answer(b"printed 0 \n", self.output, self.limits.output)
            else:
                self.end()
                os.ftruncate(self.output, 0)
                os.lseek(self.output, 0, os.SEEK_SET)
                self.answer(b"ended 0 \n")

    def deliver(self, size: int) -> None:
        """Read a request into the mailbox through a mapping, so that no later fork finds it in its heap."""
        os.ftruncate(self.mailbox, size)
        with mmap.mmap(self.mailbox, size) as mapping, memoryview(mapping) as view:
            while size:
                if not (count := os.readv(0, [view[-size:]])):
                    raise BrokenPipeError
                size -= count

    def answer(self, line: bytes, file: int | None = None, most: int = 0) -> None:
        size, sent = 0 if file is None else min(most, os.fstat(file).st_size), 0
        os.write(1, b"%s%d\n" % (line, size))
        while file is not None and sent < size:
            sent += os.sendfile(1, file, sent, size - sent)


def main(root: str, home: str, request_size: int, limits: list[int]) -> None:
    with contextlib.suppress(BrokenPipeError):  # all else in the container ends with this process
        InnerWatchdog(root, home, Limits(*limits)).relay(request_size)
