"""Starts `ulmus ui`: checks its flags, and listens."""

import contextlib
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

import uvicorn

from ulmus.core.errors import UsageError, unknown
from ulmus.core.fields import lowered
from ulmus.core.listening import address_of, end_as_on_ctrl_c, listen, new_token, token_in
from ulmus.domains import DOMAINS
from ulmus.ui.app import make_app
from ulmus.ui.launcher import CommandLine
from ulmus.ui.registry import RunRegistry

_PORTS = range(8642, 8662)  # tried in turn, if none is given
TOKEN = "ULMUS_UI_TOKEN"


def serve(
    folders: Sequence[Path],
    host: str,
    port: int | None,
    task: str | None,
    flags: str,
    ready: Callable[[str], None],
) -> None:
    """Serve until Ctrl-C. `ready` is called with the page's address, which carries the token."""
    registry = RunRegistry(folders, _command(task, flags))
    with listen(host, _PORTS if port is None else [port]) as listener, contextlib.closing(registry):
        token = token_in(TOKEN) or new_token()
        config = uvicorn.Config(
            make_app(registry, token),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        end_as_on_ctrl_c()  # so that no paused run is left behind
        ready(f"{address_of(listener)}/?token={token}")
        uvicorn.Server(config).run([listener])


def _command(task: str | None, flags: str) -> CommandLine | None:
    if task is None:
        if flags:
            raise UsageError("--flags are for the run that --task starts. Give --task too.")
        return None
    built_in = name if (name := lowered(task).replace("_", "-")) in (*DOMAINS, "poet") else None
    if not built_in and not os.path.exists(task):
        raise unknown("task", task, [*DOMAINS, "poet"], "Or give the run's task file or folder.")
    try:
        return CommandLine(
            [*(["poet"] if built_in == "poet" else ["run", task]), *shlex.split(flags)], built_in
        )
    except ValueError as error:
        raise UsageError(f"--flags cannot be read: {error}.") from None
