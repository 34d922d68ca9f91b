"""Runs `ulmus`, and interrupts it when its standard input closes, as happens when its parent is killed.

The first argument is the run's folder if it is to start paused, or else empty. The others are for `ulmus`.
"""

import os
import runpy
import signal
import sys
import threading
from pathlib import Path

from ulmus.run.command_queue import CommandQueue


def _interrupt_at_the_end() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    threading.Thread(target=_interrupt_at_the_end, daemon=True).start()
    CommandQueue.starts_paused = Path(folder).resolve() if (folder := sys.argv.pop(1)) else None
    runpy.run_module("ulmus", run_name="__main__")
