"""Builds and applies Landlock rules (Linux 5.13), which limit the files that a process may open."""

import functools
import os
import struct
from collections.abc import Callable, Iterable

from ulmus.sandbox.kernel import prepared, syscall

# These three have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << bit for bit in range(6))
_MAKE_DIR, _MAKE_FILE, _MAKE_SOCKET, _MAKE_FIFO, _MAKE_LINK = 1 << 7, 1 << 8, 1 << 9, 1 << 10, 1 << 12
_REFER, _TRUNCATE, _CONTROL_DEVICE, _CONNECT = (1 << bit for bit in range(13, 17))
_ON_FILES = _EXECUTE | _READ_FILE | _WRITE_FILE | _TRUNCATE | _CONTROL_DEVICE

READ = _READ_FILE | _READ_DIR
WRITE = READ | _WRITE_FILE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _REFER | _TRUNCATE
RUN = READ | _EXECUTE
BUILD = WRITE | _EXECUTE | _MAKE_SOCKET | _MAKE_FIFO | _MAKE_LINK | _CONNECT
SOCKETS = _MAKE_SOCKET | _CONNECT
DRIVE = READ | _WRITE_FILE | _TRUNCATE | _CONTROL_DEVICE  # a device

# The versions from which Landlock covers each of these.
TRUNCATION, PORTS, SIGNALS, UNIX_SOCKETS = 3, 4, 6, 9


@functools.cache
def version() -> int:
    """Return Landlock's ABI version. Raises `OSError` if the kernel lacks Landlock or has it turned off."""
    return syscall(_CREATE_RULESET, None, 0, 1)


def _handled() -> int:
    return (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(version(), 16 + (version() >= UNIX_SOCKETS))) - 1


def grants(paths: Iterable[str], access: int) -> list[bytes]:
    """Make a rule that grants `access` to each path that exists. Each rule holds a descriptor open."""
    return [
        struct.pack(
            "=Qi", access & _handled() & (-1 if os.path.isdir(path) else _ON_FILES), os.open(path, os.O_PATH)
        )
        for path in filter(os.path.exists, paths)
    ]


def ruleset(rules: Iterable[bytes], *, network: bool = False) -> int:
    """Return the descriptor of a ruleset that allows these rules, and no other file, port or signal."""
    ports = 0b11 if version() >= PORTS and not network else 0
    attributes = struct.pack("QQQ", _handled(), ports, 0b11 if version() >= SIGNALS else 0)
    descriptor = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    for rule in rules:
        syscall(_ADD_RULE, descriptor, 1, rule, 0)
    return descriptor


def restrict(rules: int) -> None:
    syscall(_RESTRICT_SELF, rules, 0)


def restriction(rules: int, *, readable: int) -> Callable[[], object]:
    """Prepare `restrict` for a fork, which first opens one more folder as the descriptor `readable`.

    The folder stays in the ruleset, so it has to be one that ends with the fork.
    """
    add = prepared(_ADD_RULE, rules, 1, struct.pack("=Qi", READ, readable), 0)
    enforce = prepared(_RESTRICT_SELF, rules, 0)
    return lambda: (add(), enforce())
