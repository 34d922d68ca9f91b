"""Builds and installs seccomp filters, which limit the system calls that a confined process may make."""

from __future__ import annotations

import ctypes
import errno
import os
import signal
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

NAMESPACES, _CLONE_PARENT, _EXIT_SIGNAL = 0x7E020000, 0x8000, 0xFF  # among the flags of clone
HARMLESS_IOCTL = (0x5450, 0x5451, 0x5421, 0x541B)  # close-on-exec, non-blocking, bytes waiting
_HARMLESS_FCNTL = (0, 1, 2, 3, 4, 5, 6, 7, 1030)  # duplicate, flags and locks; F_SETOWN would send signals
_THREAD_NAMES = (15, 16)  # options of prctl
_AF_UNIX, _SOCK_STREAM = 1, 1
_OWN_PID = 0x7E57_1D00  # stands for the process id until the filter is installed

Rule = list[tuple[int, int, int, int]]


def by_argument(
    index: int, values: tuple[int, ...], then: int = ALLOW, otherwise: int = DENY, mask: int = 0xFFFFFFFF
) -> Rule:
    tests = [(_JUMP_IF_EQUAL, len(values) - k, 0, value) for k, value in enumerate(values)]
    load = [(_LOAD, 0, 0, _ARGUMENTS + 8 * index), *[(_AND, 0, 0, mask)] * (mask != 0xFFFFFFFF)]
    return [*load, *tests, (_RETURN, 0, 0, otherwise), (_RETURN, 0, 0, then)]


def when(index: int, values: tuple[int, ...], then: int) -> Rule:
    """Start a rule that gives `then` if the argument is one of `values`. Otherwise the next rule decides."""
    tests = [(_JUMP_IF_EQUAL, 0, 1, value) for value in values]
    steps = [step for test in tests for step in (test, *answer(then))]
    return [(_LOAD, 0, 0, _ARGUMENTS + 8 * index), *steps]


def answer(verdict: int) -> Rule:
    return [(_RETURN, 0, 0, verdict)]


def no_emptying(flags: int) -> Rule:
    """Deny O_TRUNC on a file that is not opened for writing, which Landlock allowed before Linux 6.2."""
    return by_argument(flags, (os.O_TRUNC, os.O_TRUNC | 3), DENY, ALLOW, mask=os.O_TRUNC | 3)


def number(name: str) -> int | None:
    """Return a system call's number on this processor. Raises `OSError` if the processor is not listed."""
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
    program += [*_search(edges, 0, 0), *answer(otherwise), *answer(ALLOW)]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def _search(edges: list[int], verdict: int, gap: int) -> Rule:
    """A binary search that jumps to one of two verdicts, which follow it after `gap` instructions.

    `verdict` is 0 or 1, and says which of them holds below the first edge. That flips at each edge.
    """
    if not edges:
        return []
    middle = len(edges) // 2
    from_middle = (verdict + middle + 1) % 2
    above = _search(edges[middle + 1 :], from_middle, gap)
    below = _search(edges[:middle], verdict, len(above) + gap)
    if_above = len(below) + (0 if above else gap + from_middle)
    if_below = 0 if below else len(above) + gap + verdict
    return [(_JUMP_IF_AT_LEAST, if_above, if_below, edges[middle]), *below, *above]


def build(signals: Rule, *, unix_sockets: bool) -> bytes:
    """Build a candidate's filter, which allows computing and process pools. Other calls fail with EPERM.

    That leaves no way to use the network, trace a process, leave the process group, or change a file's mode,
    owner or times, which Landlock does not cover. Nor can one process wake another, by SIGCONT or a timer, so
    a stopped group stays stopped. `signals` judges the target of any other signal.
    """
    streams = by_argument(1, (_SOCK_STREAM,), mask=0xF)  # a datagram could be aimed at any other socket
    pretend = answer(FAIL)  # with no error number: the call succeeds, and does nothing

    def signalling(index: int) -> Rule:
        return [*when(index, (signal.SIGCONT,), DENY), *when(0, (_OWN_PID,), ALLOW), *signals]

    rules = {
        "openat": no_emptying(2),
        "ioctl": by_argument(1, HARMLESS_IOCTL, otherwise=FAIL | errno.ENOTTY),
        "clone": by_argument(0, (0, signal.SIGCHLD), mask=NAMESPACES | _CLONE_PARENT | _EXIT_SIGNAL),
        "clone3": answer(FAIL | errno.ENOSYS),  # its flags cannot be read; libc falls back
        "kill": signalling(1),
        "tgkill": signalling(2),
        "fcntl": by_argument(1, _HARMLESS_FCNTL),
        "prlimit64": by_argument(0, (0,)),
        "prctl": by_argument(0, _THREAD_NAMES),
        "socketpair": streams,
        **dict.fromkeys(("chmod", "fchmodat", "utimensat", "sched_setaffinity"), pretend),
    }
    if unix_sockets:
        rules["socket"] = [
            (_LOAD, 0, 0, _ARGUMENTS),
            (_JUMP_IF_EQUAL, 1, 0, _AF_UNIX),
            *answer(DENY),
            *streams,
        ]
    return assemble([*syscalls.COMPUTING, *syscalls.POOLS], rules, DENY)


def install(program: bytes, *, listen: bool = False) -> int:
    """Install a filter. With `listen`, return the descriptor on which calls with the verdict `ASK` arrive."""
    own = program.replace(struct.pack("I", _OWN_PID), struct.pack("I", os.getpid()))
    address = ctypes.c_void_p.from_buffer(ctypes.c_char_p(own)).value
    header = struct.pack("HP", len(own) // 8, address)
    return syscall(number("seccomp"), _SET_FILTER, _NEW_LISTENER * listen, header)
