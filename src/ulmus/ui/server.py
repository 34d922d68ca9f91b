"""Checking the flags, and listening."""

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
from ulmus.ui.app import make_app
from ulmus.ui.launcher import Command
from ulmus.ui.shelf import Shelf

_PORTS = range(8642, 8662)  # tried in turn, if none is given
_TOKEN = "ULMUS_UI_TOKEN"


def serve(
    folders: Sequence[Path],
    host: str,
    port: int | None,
    task: str | None,
    flags: str,
    ready: Callable[[str], None],
) -> None:
    """Until Ctrl-C. `ready` gets the address."""
    shelf = Shelf(folders, _command(task, flags))
    with _listen(host, port) as listener, contextlib.closing(shelf):
        address, port = ipaddress.ip_address(listener.getsockname()[0]), listener.getsockname()[1]
        token = _token(needed=not address.is_loopback)
        name = f"[{address}]" if address.version == 6 else str(address)
        name = socket.gethostname() if address.is_unspecified else name
        config = uvicorn.Config(
            make_app(shelf, token),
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


def _command(task: str | None, flags: str) -> Command | None:
    if task is None:
        if flags:
            raise UsageError("--flags are for the run that --task starts. Give --task too.")
        return None
    built_in = name if (name := lowered(task).replace("_", "-")) in (*DOMAINS, "poet") else None
    if not built_in and not os.path.exists(task):
        raise unknown("task", task, [*DOMAINS, "poet"], "Or give the run's task file or folder.")
    try:
        return Command([*(["poet"] if built_in == "poet" else ["run", task]), *shlex.split(flags)], built_in)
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
