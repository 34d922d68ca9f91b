"""The command `serve`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ulmus.cli.flags import interruptible, takes
from ulmus.core.machine import cores

if TYPE_CHECKING:
    from ulmus.serve.app import Offer


def serve(
    port: Annotated[int | None, takes("N", "Default: 8640.", min=0, max=65535)] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    sandbox: Annotated[
        str | None, takes("NAME", "gvisor or kernel. Default: gvisor, if it works here.")
    ] = None,
    python: Annotated[str | None, takes("PATH", "The Python, or its environment, for candidates.")] = None,
    workers: Annotated[
        int | None, takes("N", "Candidates that run at once. Default: one a core.", min=1, max=1024)
    ] = None,
    memory: Annotated[int, Option(metavar="MB", min=16, help="The most that a run may ask for one.")] = 4096,
    timeout: Annotated[int, Option(metavar="SECONDS", min=1, max=10**6, help="The same, of time.")] = 3600,
    request_size: Annotated[int, Option(metavar="MB", min=1, help="The largest request.")] = 64,
    rate: Annotated[int, Option(metavar="N", min=1, help="Requests a second, from all runs.")] = 5000,
) -> None:
    """Run programs in this machine's sandbox, for runs on other machines."""

    def ready(address: str, offer: "Offer", token: str | None) -> None:
        print(address, flush=True)
        print(
            f"Serving the sandbox {offer.sandbox}, {offer.workers} at once, until Ctrl-C. To use it:\n"
            f"  ULMUS_SERVE_TOKEN={token or '...'} ulmus run TASK --sandbox {address}",
            file=sys.stderr,
            flush=True,
        )

    with interruptible("Stopped."):
        from ulmus.report.meter import warn
        from ulmus.serve import app, server

        offer = app.Offer(sandbox or "", workers or cores(), memory, timeout, request_size, rate)
        server.serve(host, port, offer, python, ready, warn)
