"""One order in a fresh interpreter, which confines nothing itself: it is under gVisor, or unconfined."""

from __future__ import annotations

import json
import os
import runpy
import signal
import sys
import threading

from ulmus.sandbox.workshop.bench import Bench


def main(top: str, result: str) -> None:
    """The plan and the order are two lines of JSON on the standard input."""
    plan, order = (json.loads(sys.stdin.buffer.readline()) for _ in range(2))
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def die_with_driver() -> None:
        os.read(lifeline, 1)
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=die_with_driver, daemon=True).start()
    bench = Bench(top, plan["task"])
    job = runpy.run_path(plan["script"])["prepare"](plan["settings"], bench, False)[0]
    os.chdir(bench.task)
    answer = job(order, None)[0]
    with open(result, "w") as file:
        file.write(answer)
    os._exit(0)
