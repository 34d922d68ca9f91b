"""The warden inside gVisor, which has no Landlock and shares no memory with the driver.

A fork is shut into a root of its own instead, and the mailbox's contents go through the pipes.
An order is `ACTION SECONDS SIZE`, padded, and then that many bytes. An answer is the warden's line, a line
with a size, and that many bytes.
"""

import contextlib
import mmap
import os
import stat
from collections.abc import Callable

from ulmus.sandbox import kernel
from ulmus.sandbox.limits import Limits
from ulmus.sandbox.warden import Warden, make_home

_DEVICES = {"null": 3, "urandom": 9}  # with their minor numbers


class InnerWarden(Warden):
    def __init__(self, root: str, home: str, limits: Limits) -> None:
        self.root, self.home = root, home
        super().__init__(os.memfd_create("mailbox"), os.memfd_create("output"), root + home, limits)

    def walls(self) -> Callable[[], None]:
        for name, minor in _DEVICES.items():
            os.mknod(f"{self.root}/dev/{name}", stat.S_IFCHR | 0o600, os.makedev(1, minor))
        os.chmod(f"{self.root}/dev", 0o500)
        make_home(self.home)
        return self.shut_in

    def shut_in(self) -> None:
        os.chroot(self.root)
        kernel.drop_privileges()

    @staticmethod
    def keep_to(cores: set[int], *threads: int) -> None:
        pass  # gVisor's cores are not the machine's

    def relay(self, order_size: int) -> None:
        self.answer(b"ready 0 \n")
        while order := os.read(0, order_size).split():
            if order[0] == b"run":
                self.deliver(int(order[2]))
                line = self.run(float(order[1]))
                self.answer(line, self.mailbox if self.candidate else None, self.limits.result + 1)
            elif order[0] == b"output":
                self.answer(b"printed 0 \n", self.output, self.limits.output)
            else:
                self.end()
                os.ftruncate(self.output, 0)
                os.lseek(self.output, 0, os.SEEK_SET)
                self.answer(b"ended 0 \n")

    def deliver(self, size: int) -> None:
        """Through a mapping that is given back, so that no later fork finds the bytes in its heap."""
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


def main(root: str, home: str, order_size: int, limits: list[int]) -> None:
    with contextlib.suppress(BrokenPipeError):  # all else in the container ends with this process
        InnerWarden(root, home, Limits(*limits)).relay(order_size)
