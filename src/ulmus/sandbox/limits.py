"""The limits on one candidate's memory, files, output and threads, and the system files it may read."""

from typing import NamedTuple

MB = 2**20
SYSTEM_FILES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache")  # to read
# Numerical libraries read these to choose their instructions and the size of their pools.
HARDWARE_FILES = (
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup/cpu.max",
    "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
    "/sys/fs/cgroup/cpu/cpu.cfs_period_us",
)


class Limits(NamedTuple):
    memory: int = 1024 * MB  # in all its processes, on top of the interpreter's own
    scratch: int = 64 * MB
    result: int = 16 * MB  # one returned value, as JSON
    output: int = 1 * MB  # all that it prints
    files: int = 1000
    threads: int = 1024  # in all its processes


def limits_for(megabytes: int) -> Limits:
    """The limits for the setting `memory`. Scratch space grows with it, since pools share arrays there."""
    return Limits(memory=megabytes * MB, scratch=max(Limits().scratch, megabytes * MB // 4))
