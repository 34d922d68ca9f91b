"""Seccomp filters: the system calls that a confined process may make."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from collections.abc import Iterable, Mapping

from ulmus.sandbox import syscalls
from ulmus.sandbox.kernel import syscall

_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_NUMBERS = {**syscalls.COMPUTING, **syscalls.TOOLS, **syscalls.CHECKED}
_SET_FILTER, _NEW_LISTENER = 1, 8

# Classic BPF, on the kernel's struct seccomp_data.
_LOAD, _AND, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16
ALLOW, ASK, FAIL, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
DENY = FAIL | errno.EPERM

_CLONE_THREAD = 0x10000
_FIOCLEX = 0x5451
_HARMLESS_FCNTL = (0, 1, 2, 3, 1030)  # duplicate, and read flags; F_SETOWN would signal other processes
_OWN_PID = 0x7E57_1D00  # stands for the process id until the filter is installed

Rule = list[tuple[int, int, int, int]]


def by_argument(
    index: int, values: tuple[int, ...], then: int = ALLOW, otherwise: int = DENY, mask: int = 0xFFFFFFFF
) -> Rule:
    tests = [(_JUMP_IF_EQUAL, len(values) - k, 0, value) for k, value in enumerate(values)]
    load = [(_LOAD, 0, 0, _ARGUMENTS + 8 * index), (_AND, 0, 0, mask)]
    return [*load, *tests, (_RETURN, 0, 0, otherwise), (_RETURN, 0, 0, then)]


def answer(verdict: int) -> Rule:
    return [(_RETURN, 0, 0, verdict)]


def no_emptying(flags: int) -> Rule:
    """Before Linux 6.2, Landlock let O_TRUNC empty a file that was not opened for writing."""
    return by_argument(flags, (os.O_TRUNC, os.O_TRUNC | 3), DENY, ALLOW, mask=os.O_TRUNC | 3)


def number(name: str) -> int | None:
    """Raises `OSError` on a processor whose system call numbers are not listed."""
    machine = os.uname().machine
    if machine not in _AUDIT_ARCH or struct.calcsize("P") != 8:
        raise OSError(f"there is no system call filter for {machine}")
    return _NUMBERS[name][list(_AUDIT_ARCH).index(machine)]


def assemble(allowed: Iterable[str], rules: Mapping[str, Rule], otherwise: int) -> bytes:
    numbers = sorted(known for known in map(number, allowed) if known is not None)
    architecture = _AUDIT_ARCH[os.uname().machine]
    program = [
        (_LOAD, 0, 0, _ARCH),
        (_JUMP_IF_EQUAL, 1, 0, architecture),
        *answer(_KILL),
        (_LOAD, 0, 0, _NUMBER),
    ]
    for name, rule in rules.items():
        if (known := number(name)) is not None:
            program += [(_JUMP_IF_EQUAL, 0, len(rule), known), *rule]
    # The edges of the runs of allowed numbers. Each fork pays for the kernel to compile the program.
    edges = sorted({*numbers} ^ {known + 1 for known in numbers})
    program += _search(edges, [otherwise, ALLOW])
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def _search(edges: list[int], verdicts: list[int]) -> Rule:
    """A binary search. The verdict is the first below the first edge, and flips at each."""
    if not edges:
        return answer(verdicts[0])
    middle = len(edges) // 2
    below = _search(edges[:middle], verdicts)
    above = _search(edges[middle + 1 :], verdicts if middle % 2 else verdicts[::-1])
    return [(_JUMP_IF_AT_LEAST, len(below), 0, edges[middle]), *below, *above]


def build() -> bytes:
    """The calls that computing needs. Every other call fails with EPERM.

    That leaves no way to open a socket, start a process, signal or trace another one, or change a file's
    mode, owner or times, which Landlock does not cover.
    """
    rules = {
        "ioctl": by_argument(1, (_FIOCLEX,), otherwise=FAIL | errno.ENOTTY),
        "clone": by_argument(0, (_CLONE_THREAD,), mask=_CLONE_THREAD),
        "clone3": answer(FAIL | errno.ENOSYS),  # its flags cannot be read; libc falls back
        "kill": by_argument(0, (_OWN_PID,)),
        "tgkill": by_argument(0, (_OWN_PID,)),
        "fcntl": by_argument(1, _HARMLESS_FCNTL),
        "prlimit64": by_argument(0, (0,)),
        "openat": no_emptying(2),
    }
    return assemble(syscalls.COMPUTING, rules, DENY)


def install(program: bytes, *, listen: bool = False) -> int:
    """With `listen`, returns the descriptor on which the calls whose verdict is `ASK` arrive."""
    own = program.replace(struct.pack("I", _OWN_PID), struct.pack("I", os.getpid()))
    address = ctypes.c_void_p.from_buffer(ctypes.c_char_p(own)).value
    header = struct.pack("HP", len(own) // 8, address)
    return syscall(number("seccomp"), _SET_FILTER, _NEW_LISTENER * listen, header)
