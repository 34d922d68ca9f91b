"""What the commands have in common."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def takes(what: str, help: str, *names: str, **limits: Any) -> Any:
    return Option(*names, metavar=what, help=help, show_default=False, **limits)


Cluster = Annotated[str | None, takes("ADDRESS", "Work on this Ray cluster: HOST:PORT, ray://HOST, or auto.")]
JobCpus = Annotated[float | None, takes("N", "CPUs that each job has there. Default: 1.")]
JobGpus = Annotated[float | None, takes("N", "GPUs that each job has there. Default: 0.")]


@contextlib.contextmanager
def interruptible(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(message, file=sys.stderr)
        raise typer.Exit(130) from None
