"""What the commands have in common."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def takes(what: str, help: str, *names: str, **limits: Any) -> Any:
    return Option(*names, metavar=what, help=help, show_default=False, **limits)


Seed = Annotated[int, Option(metavar="N")]
ApiBase = Annotated[str | None, takes("URL", "The address of hosted models that have no @URL.")]
ApiKeyEnv = Annotated[str | None, takes("NAME", "The variable that holds their key.")]
Config = Annotated[Path | None, takes("FILE", "Settings in YAML. Flags override them.")]
Replay = Annotated[Path | None, takes("DIR", "Make that run again from its log, with no model.")]
AllowUnconfined = Annotated[
    bool, Option("--allow-unconfined", help="Accept a weak guard where the kernel cannot confine programs.")
]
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
