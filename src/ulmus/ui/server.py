"""Finding the runs, listening, and ending the runs that were started for a person's orders."""

import contextlib
import ipaddress
import os
import re
import secrets
import shlex
import signal
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

import uvicorn

from ulmus.core.errors import UlmusError, UsageError, unknown
from ulmus.core.fields import lowered
from ulmus.domains import DOMAINS
from ulmus.runs.log import FILENAME, has_log
from ulmus.ui.app import make_app
from ulmus.ui.served import ServedRun

_PORTS = range(8642, 8662)  # tried in turn, if none is given
_TOKEN = "ULMUS_UI_TOKEN"
_MAX_RUNS = 200


def serve(
    folders: Sequence[Path],
    host: str,
    port: int | None,
    task: str | None,
    flags: str,
    ready: Callable[[str], None],
) -> None:
    """Until Ctrl-C. `ready` gets the address."""
    command = _command(task, flags)
    runs = {name: ServedRun(folder, command) for name, folder in _runs(folders).items()}
    with _listen(host, port) as listener, contextlib.ExitStack() as stack:
        for run in runs.values():
            stack.callback(run.launcher.stop if run.launcher else lambda: None)
        address, port = ipaddress.ip_address(listener.getsockname()[0]), listener.getsockname()[1]
        token = _token(needed=not address.is_loopback)
        name = f"[{address}]" if address.version == 6 else str(address)
        name = socket.gethostname() if address.is_unspecified else name
        config = uvicorn.Config(
            make_app(runs, token),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        for ending in ("SIGTERM", "SIGHUP"):  # as Ctrl-C does, so that no paused run is left behind
            signal.signal(getattr(signal, ending, signal.SIGTERM), signal.default_int_handler)
        ready(f"http://{name}:{port}/" + (f"?token={token}" if token else ""))
        uvicorn.Server(config).run([listener])


def _runs(folders: Sequence[Path]) -> dict[str, Path]:
    """By the names that links use. An empty folder may be a run that is about to start."""
    found: list[Path] = []
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder. Give the --out folder of a run.")
        within = [one for one in folder.iterdir() if not one.name.startswith(".")]
        if not (runs := [folder] if has_log(folder) or not within else sorted(filter(has_log, within))):
            raise UsageError(f"{folder} is not a run, and holds none: there is no {FILENAME}.")
        found += runs
    if len(found) > _MAX_RUNS:
        raise UsageError(f"That is {len(found):,} runs. Give at most {_MAX_RUNS}.")
    named: dict[str, Path] = {}
    for folder in {folder.resolve(): folder for folder in found}.values():
        base = folder.resolve().name.encode(errors="replace").decode()
        names = (base, *(f"{base}-{number}" for number in range(2, _MAX_RUNS + 2)))
        named[next(name for name in names if name not in named)] = folder
    return named


def _command(task: str | None, flags: str) -> list[str] | None:
    if task is None:
        if flags:
            raise UsageError("--flags are for the run that --task starts. Give --task too.")
        return None
    if lowered(task).replace("_", "-") not in (*DOMAINS, "poet") and not os.path.exists(task):
        raise unknown("task", task, [*DOMAINS, "poet"], "Or give the run's task file or folder.")
    try:
        return [*(["poet"] if lowered(task) == "poet" else ["run", task]), *shlex.split(flags)]
    except ValueError as error:
        raise UsageError(f"--flags cannot be read: {error}.") from None


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for number in _PORTS if port is None else [port]:
        try:
            return socket.create_server((host.strip("[]"), number), family=family)
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
    raise UlmusError(f"Cannot listen on {host}, port {number}: {reason}. Give another --port or --host.")


def _token(*, needed: bool) -> str | None:
    if (given := os.environ.get(_TOKEN, "").strip()) and not re.fullmatch(r"[A-Za-z0-9_-]{16,200}", given):
        raise UsageError(f"{_TOKEN} should be 16 to 200 letters, digits, - or _.")
    return given or (secrets.token_urlsafe(24) if needed else None)
