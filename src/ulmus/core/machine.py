"""What this machine offers."""

import contextlib
import os
import re
from pathlib import Path

GPU_DEVICES = (
    "/dev/nvidia",
    "/dev/kfd",
    "/dev/dxg",
)  # how their names start: NVIDIA's, AMD's, and either under WSL


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    """Bytes that Linux could still give out, within a container's limit if there is one."""
    found = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    free = 1024 * int(found[1]) if found else 0
    with contextlib.suppress(OSError, ValueError, IndexError):  # the limit may be the word "max"
        limit, used = (Path("/sys/fs/cgroup", name).read_text() for name in ("memory.max", "memory.stat"))
        free = min(free, int(limit) - int(re.findall(r"^anon (\d+)", used, re.MULTILINE)[0]))
    return max(0, free)
