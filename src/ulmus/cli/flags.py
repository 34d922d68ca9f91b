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


@contextlib.contextmanager
def interruptible(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(message, file=sys.stderr)
        raise typer.Exit(130) from None
