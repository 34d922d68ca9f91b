"""The raw Linux calls that Python does not wrap."""

import ctypes
import os
import signal
import struct
from collections.abc import Callable

_libc = ctypes.CDLL(None, use_errno=True)
_syscall, _prctl, _capset = _libc.syscall, _libc.prctl, _libc.capset

_fork = ctypes.PyDLL(None, use_errno=True).fork

_SET_PDEATHSIG, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 1, 36, 38
_DIE_WITH_PARENT = _SET_PDEATHSIG, *map(ctypes.c_ulong, (signal.SIGKILL, 0, 0, 0))
_NEW_USERS, _NEW_MOUNTS, _BIND = 0x10000000, 0x20000, 0x1000
_CAPABILITY_VERSION_3 = 0x20080522


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(*args: object) -> int:
    return _checked(_syscall(*(ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args)))


def prepared(*args: object) -> Callable[[], int]:
    """Convert a system call's arguments now, so that a fork touches fewer pages when it makes the call."""
    converted = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    return lambda: _checked(_syscall(*converted))


def prctl(option: int, value: int) -> None:
    _checked(_prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def drop_privileges() -> None:
    """Give up root's capabilities, and any way to gain others, for this process and its children."""
    prctl(_SET_NO_NEW_PRIVS, 1)
    _checked(_capset(ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0)), bytes(24)))


def fork() -> int:
    """Fork a process that has one thread, without the hooks of `os.fork`, which copy many pages."""
    return _checked(_fork())


def current_core() -> int:
    return _checked(_libc.sched_getcpu())


def die_with_parent(parent: int) -> None:
    """Have the kernel kill this process when its parent ends, and exit if that has already happened."""
    _checked(_prctl(*_DIE_WITH_PARENT))
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Become the parent of orphaned descendants, so that none escapes by forking and exiting."""
    prctl(_SET_CHILD_SUBREAPER, 1)


def mount_privately(folder: str, target: str) -> None:
    """From now on, this process and its children alone see `folder` at `target`."""
    user, group = os.getuid(), os.getgid()
    _checked(_libc.unshare(_NEW_USERS | _NEW_MOUNTS))
    texts = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in texts.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _checked(_libc.mount(os.fsencode(folder), os.fsencode(target), None, ctypes.c_ulong(_BIND), None))
