"""Runs `ulmus`, and interrupts it when its standard input closes, as happens when its parent is killed.

The first argument is `paused` or `running`, for how the run starts. The others are those of `ulmus`.
"""

import os
import runpy
import signal
import sys
import threading

from ulmus.run.command_queue import CommandQueue


def _interrupt_at_the_end() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    threading.Thread(target=_interrupt_at_the_end, daemon=True).start()
    CommandQueue.starts_paused = sys.argv.pop(1) == "paused"
    runpy.run_module("ulmus", run_name="__main__")
