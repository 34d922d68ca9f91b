"""`ulmus serve` in a process of its own, on loopback."""

import contextlib
import os
import subprocess
import sys

TOKEN = "a-token-for-tests-only"


@contextlib.contextmanager
def serving(*flags, port=0):
    command = [sys.executable, "-m", "ulmus", "serve", f"--port={port}", *flags]
    environment = {**os.environ, "ULMUS_SERVE_TOKEN": TOKEN}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.url = server.stdout.readline().strip()
            assert server.url
            yield server
        finally:
            server.terminate()
