"""Runs one request in a new interpreter and exits. It confines nothing: gVisor does, or nothing does."""

from __future__ import annotations

import json
import os
import runpy
import signal
import sys
import threading

from ulmus.sandbox.evaluator.workspace import Workspace


def main(top: str, result: str) -> None:
    """Read the plan and the request, two lines of JSON, from standard input, and write the file `result`."""
    plan, request = (json.loads(sys.stdin.buffer.readline()) for _ in range(2))
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def die_with_driver() -> None:
        os.read(lifeline, 1)
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=die_with_driver, daemon=True).start()
    workspace = Workspace(top, plan["task"])
    job = runpy.run_path(plan["script"])["prepare"](plan["settings"], workspace, False)[0]
    os.chdir(workspace.task)
    answer = job(request, None)[0]
    with open(result, "w") as file:
        file.write(answer)
    os._exit(0)
