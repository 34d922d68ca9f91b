"""Landlock (Linux 5.13): the files that a process may open, whoever it runs as."""

import ctypes
import os
import struct
from collections.abc import Iterable

from ulmus.sandbox.kernel import syscall

# These three have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE_DIR, _REMOVE_FILE = (1 << bit for bit in range(6))
_MAKE_DIR, _MAKE_FILE, _REFER, _TRUNCATE = 1 << 7, 1 << 8, 1 << 13, 1 << 14
_READ = _READ_FILE | _READ_DIR
_WRITE = _READ | _WRITE_FILE | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE | _REFER | _TRUNCATE
_ON_FILES = _READ_FILE | _WRITE_FILE | _TRUNCATE


def version() -> int:
    """Raises `OSError` where the kernel has no Landlock, or has it turned off."""
    return syscall(_CREATE_RULESET, None, 0, 1)


def ruleset(read: Iterable[str], write: Iterable[str]) -> int:
    """A descriptor for rules that allow these paths and nothing else: no other file, port or signal."""
    abi = version()
    files = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(abi, 16)) - 1
    attributes = struct.pack("QQQ", files, 0b11 if abi >= 4 else 0, 0b11 if abi >= 6 else 0)
    rules = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    for paths, access in ((read, _READ), (write, _WRITE)):
        for path in filter(os.path.exists, paths):
            descriptor = os.open(path, os.O_PATH)
            allowed = access & files & (-1 if os.path.isdir(path) else _ON_FILES)
            syscall(
                _ADD_RULE, rules, 1, ctypes.create_string_buffer(struct.pack("=Qi", allowed, descriptor)), 0
            )
            os.close(descriptor)
    return rules


def restrict(rules: int) -> None:
    syscall(_RESTRICT_SELF, rules, 0)
