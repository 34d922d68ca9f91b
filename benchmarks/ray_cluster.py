"""A real Ray cluster in a network namespace with only loopback, since Ray probes outside addresses."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

ADDRESS = "127.0.0.1:6379"
_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "a" * 32,
    "RAY_health_check_period_ms": "300",  # a dead node is noticed sooner
    "GRPC_ENABLE_FORK_SUPPORT": "0",  # or the head cannot serve ray:// with a recent gRPC
}
_MARK = "ULMUS_TEST_NODE"  # in the environment of all of a node's processes


class Rig:
    def __init__(self, folder: Path, holder: int) -> None:
        self.folder, self._holder = folder, holder
        self.environment = {**os.environ, **_SETTINGS, "RAY_TMPDIR": str(folder)}

    def start(self, command: Sequence[object], env: Mapping[str, str] = {}, **options: Any) -> Any:
        """A process in the namespace."""
        user = ["--user", "--preserve-credentials"] if os.geteuid() else []
        inside = ["nsenter", f"--target={self._holder}", "--net", *user, *map(str, command)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(inside, env={**self.environment, **env}, **pipes | options)

    def add(self, name: str, cpus: int, *flags: str, env: Mapping[str, str] = {}) -> None:
        """A node, with a temporary folder of its own. The one named "head" comes first."""
        own = self.folder / name
        own.mkdir(exist_ok=True)
        role = ["--head", "--include-dashboard=false"] if name == "head" else [f"--address={ADDRESS}"]
        sizes = [f"--num-cpus={cpus}", f"--object-store-memory={2**30}"]
        command = [Path(sys.executable).with_name("ray"), "start", *role, *sizes, *flags]
        with open(own.with_suffix(".log"), "w+") as log:
            places = {_MARK: str(own), "TMPDIR": str(own), "PYTHONPATH": ""}
            if self.start(command, {**places, **env}, cwd=own, stdout=log, stderr=log).wait(120):
                raise RuntimeError(own.with_suffix(".log").read_text())

    def processes(self, name: str = "") -> list[psutil.Process]:
        """Those of one node, or of all. Ray's workers overwrite their environment, so go by descent."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if Path(process.environ().get(_MARK, "/")).is_relative_to(self.folder / name):
                    found += [process, *process.children(recursive=True)]
        return list(dict.fromkeys(found))

    def kill(self, name: str = "") -> None:
        for process in self.processes(name):
            with contextlib.suppress(psutil.Error):
                process.kill()


@contextlib.contextmanager
def rig() -> Iterator[Rig]:
    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    command = [*isolated, "sh", "-c", "ip link set lo up && echo && exec cat"]
    folder = Path(tempfile.mkdtemp(prefix="ray"))  # short, since Ray puts sockets in it
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            raise RuntimeError("No network namespace could be made. It takes unshare and ip.")
        made = Rig(folder, holder.pid)
        try:
            yield made
        finally:
            made.kill()
            shutil.rmtree(folder, ignore_errors=True)
