"""What one candidate may use."""

from typing import NamedTuple

MB = 2**20
SYSTEM_FILES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache")  # to read


class Limits(NamedTuple):
    memory: int = 1024 * MB  # address space, on top of the interpreter's own
    scratch: int = 64 * MB
    result: int = 16 * MB  # one returned value, as JSON
    output: int = 1 * MB  # all that it prints
    files: int = 1000
    threads: int = 64
