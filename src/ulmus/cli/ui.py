"""The command `ui`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ulmus.cli.flags import interruptible, takes


def ui(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Runs, or a folder that holds some.")],
    port: Annotated[
        int | None, takes("N", "Default: 8642, or the next that is free.", min=0, max=65535)
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in, with the token.")
    ] = "127.0.0.1",
    task: Annotated[
        str | None,
        takes("TASK", "As for `run`, or poet. It lets you steer a run that is not live.", "--task"),
    ] = None,
    flags: Annotated[str | None, takes("TEXT", 'More flags for that run, such as "--workers 2".')] = None,
) -> None:
    """Watch and steer runs in the browser."""

    def ready(address: str) -> None:
        print(address, flush=True)
        print("Open that address in a browser. Ctrl-C stops the server.", file=sys.stderr, flush=True)

    with interruptible("Stopped."):
        from ulmus.ui.server import serve

        serve(folders, host, port, task, flags or "", ready)
