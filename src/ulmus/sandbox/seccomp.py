"""A seccomp allow-list: the system calls that computing needs. Every other call fails with EPERM.

That leaves no way to open a socket, start a process, signal or trace another one, or change a file's
mode, owner or times, which Landlock does not cover.
"""

import ctypes
import errno
import os
import struct

from ulmus.sandbox.kernel import prctl

_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# fmt: off
# Numbers on (x86_64, aarch64).
_ALLOWED = {
    "read": (0, 63), "write": (1, 64), "close": (3, 57), "stat": (4, None), "fstat": (5, 80),
    "lstat": (6, None), "poll": (7, None), "lseek": (8, 62), "mmap": (9, 222), "mprotect": (10, 226),
    "munmap": (11, 215), "brk": (12, 214), "rt_sigaction": (13, 134), "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139), "pread64": (17, 67), "pwrite64": (18, 68), "readv": (19, 65),
    "writev": (20, 66), "access": (21, None), "select": (23, None), "sched_yield": (24, 124),
    "mremap": (25, 216), "madvise": (28, 233), "dup": (32, 23), "dup2": (33, None), "nanosleep": (35, 101),
    "alarm": (37, None), "setitimer": (38, 103), "getpid": (39, 172), "exit": (60, 93), "uname": (63, 160),
    "fsync": (74, 82), "ftruncate": (77, 46), "getcwd": (79, 17), "chdir": (80, 49), "rename": (82, None),
    "mkdir": (83, None), "rmdir": (84, None), "unlink": (87, None), "readlink": (89, None),
    "gettimeofday": (96, 169), "getrusage": (98, 165), "sysinfo": (99, 179), "times": (100, 153),
    "getuid": (102, 174), "getgid": (104, 176), "geteuid": (107, 175), "getegid": (108, 177),
    "getppid": (110, 173), "sigaltstack": (131, 132), "gettid": (186, 178), "futex": (202, 98),
    "sched_getaffinity": (204, 123), "getdents64": (217, 61), "restart_syscall": (219, 128),
    "clock_gettime": (228, 113), "clock_getres": (229, 114), "clock_nanosleep": (230, 115),
    "exit_group": (231, 94), "mkdirat": (258, 34), "newfstatat": (262, 79), "unlinkat": (263, 35),
    "renameat": (264, 38), "readlinkat": (267, 78), "faccessat": (269, 48), "pselect6": (270, 72),
    "ppoll": (271, 73), "set_robust_list": (273, 99), "dup3": (292, 24), "getrandom": (318, 278),
    "statx": (332, 291), "rseq": (334, 293), "faccessat2": (439, 439),
}
_CHECKED = {
    "ioctl": (16, 29), "clone": (56, 220), "kill": (62, 129), "fcntl": (72, 25), "tgkill": (234, 131),
    "openat": (257, 56), "prlimit64": (302, 261), "clone3": (435, 435),
}
# fmt: on

# Classic BPF, on the kernel's struct seccomp_data.
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16
_ALLOW, _FAIL, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
_DENY = _FAIL | errno.EPERM

_CLONE_THREAD = 0x10000
_FIOCLEX = 0x5451
_HARMLESS_FCNTL = (0, 1, 2, 3, 1030)  # duplicate, and read flags; F_SETOWN would signal other processes
_OWN_PID = 0x7E57_1D00  # stands for the process id until the filter is installed

_Instruction = tuple[int, int, int, int]


def _by_argument(
    index: int, values: tuple[int, ...], then: int = _ALLOW, otherwise: int = _DENY, mask: int = 0xFFFFFFFF
) -> list[_Instruction]:
    tests = [(_JUMP_IF_EQUAL, len(values) - k, 0, value) for k, value in enumerate(values)]
    load = [(_LOAD, 0, 0, _ARGUMENTS + 8 * index), (_AND, 0, 0, mask)]
    return [*load, *tests, (_RETURN, 0, 0, otherwise), (_RETURN, 0, 0, then)]


def build() -> bytes:
    """Raises `OSError` on a processor whose system call numbers are not listed here."""
    machine = os.uname().machine
    if machine not in _AUDIT_ARCH or struct.calcsize("P") != 8:
        raise OSError(f"there is no system call filter for {machine}")
    column = list(_AUDIT_ARCH).index(machine)
    rules = {
        "ioctl": _by_argument(1, (_FIOCLEX,), otherwise=_FAIL | errno.ENOTTY),
        "clone": _by_argument(0, (_CLONE_THREAD,), mask=_CLONE_THREAD),
        "clone3": [(_RETURN, 0, 0, _FAIL | errno.ENOSYS)],  # its flags cannot be read; libc falls back
        "kill": _by_argument(0, (_OWN_PID,)),
        "tgkill": _by_argument(0, (_OWN_PID,)),
        "fcntl": _by_argument(1, _HARMLESS_FCNTL),
        "prlimit64": _by_argument(0, (0,)),
        # Before Linux 6.2, Landlock let O_TRUNC empty a file that was not opened for writing.
        "openat": _by_argument(2, (os.O_TRUNC, os.O_TRUNC | 3), _DENY, _ALLOW, mask=os.O_TRUNC | 3),
    }
    program = [(_LOAD, 0, 0, _ARCH), (_JUMP_IF_EQUAL, 1, 0, _AUDIT_ARCH[machine]), (_RETURN, 0, 0, _KILL)]
    program.append((_LOAD, 0, 0, _NUMBER))
    for name, rule in rules.items():
        program += [(_JUMP_IF_EQUAL, 0, len(rule), _CHECKED[name][column]), *rule]
    allowed = [number for numbers in _ALLOWED.values() if (number := numbers[column]) is not None]
    program += [(_JUMP_IF_EQUAL, len(allowed) - k, 0, number) for k, number in enumerate(allowed)]
    program += [(_RETURN, 0, 0, _DENY), (_RETURN, 0, 0, _ALLOW)]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def install(program: bytes) -> None:
    own = program.replace(struct.pack("I", _OWN_PID), struct.pack("I", os.getpid()))
    code = ctypes.create_string_buffer(own)
    header = ctypes.create_string_buffer(struct.pack("HP", len(own) // 8, ctypes.addressof(code)))
    prctl(22, 2, ctypes.addressof(header))  # PR_SET_SECCOMP, SECCOMP_MODE_FILTER
