"""Runs a candidate with the dangerous functions removed: the weak guard of OpenELM section 5.2.

It stops accidents. Code that wants to get round it can.
"""

import contextlib
import importlib
import io
import os
import queue
import sys
import threading

from ulmus.sandbox.guest import Guest

_REMOVED = {
    "os": "system kill killpg fork forkpty execv execve posix_spawn posix_spawnp startfile remove unlink "
    "rmdir rename replace truncate chmod chown chroot link symlink putenv setuid",
    "shutil": "rmtree move chown",
    "subprocess": "Popen",
    "socket": "socket",
}


def main(memory: int, largest_file: int) -> None:
    """Answer requests from standard input on standard output, a line each. Prints go to standard error."""
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    incoming, outgoing = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    sys.stdin = io.StringIO()
    os.dup2(2, 1)

    def listen() -> None:
        for line in incoming:
            requests.put(line)
        os._exit(1)  # the driver is gone

    threading.Thread(target=listen, daemon=True).start()
    with contextlib.suppress(ImportError, ValueError):  # Windows has no limits, and macOS refuses the second
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    for module, names in [(importlib.import_module(name), names) for name, names in _REMOVED.items()]:
        for name in names.split():
            setattr(module, name, _Removed)

    sys.meta_path.insert(0, guest := Guest(os.getcwd()))
    while True:
        outgoing.write(guest.answer(requests.get()) + b"\n")
        outgoing.flush()


class _Removed:
    """Replaces a removed function. It is a class because libraries subclass some of what it replaces."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise PermissionError("the guard has removed this function")
