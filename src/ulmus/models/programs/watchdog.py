"""A script that runs one program in a temporary folder, and removes both however Ulmus ends.

It reads a job from its standard input, as one line of JSON. Anything more, or the input's end, stops the job.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

_POLL = 0.02  # seconds
_GRACE = 2.0  # seconds for a program to release its locks


def main() -> int:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    job = json.loads(sys.stdin.buffer.readline())
    folder = Path(job["folder"])
    folder.mkdir(0o700)
    try:
        program = _start(job, folder)
        # A fork of Ulmus may keep the input open, so the parent is watched too.
        while program.poll() is None and not signals and os.getppid() == job["parent"]:
            if select.select([sys.stdin], [], [], _POLL)[0]:
                break
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(program.pid, number)
                program.wait(_GRACE)
        status = program.wait()
        return 128 - status if status < 0 else status
    except OSError as error:
        print(error, file=sys.stderr)
        return 1
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _start(job: dict[str, Any], folder: Path) -> subprocess.Popen[bytes]:
    for name in ("work", "home", "tmp"):
        (folder / name).mkdir()
    for name, text in {**job["files"], "input": job["input"]}.items():
        (folder / name).write_bytes(text.encode(errors="replace"))
    for name, target in job["links"].items():
        (folder / name).symlink_to(target)
    with (folder / "input").open("rb") as given:
        return subprocess.Popen(
            job["command"], stdin=given, cwd=folder / "work", env=job["environment"], process_group=0
        )


if __name__ == "__main__":
    sys.exit(main())
