"""What the commands have in common."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from ulmus.core.errors import UsageError
from ulmus.core.secrets import MaskedStream

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def takes(what: str, help: str, *names: str, **limits: Any) -> Any:
    return Option(*names, metavar=what, help=help, show_default=False, **limits)


Seed = Annotated[int, Option(metavar="N")]
ApiBase = Annotated[str | None, takes("URL", "The address of hosted models that have no @URL.")]
ApiKeyEnv = Annotated[str | None, takes("NAME", "The variable that holds their key.")]
Dtype = Annotated[str | None, takes("TYPE", "Of an hf: model: auto, int8, float32, bfloat16 or float16.")]
BudgetCalls = Annotated[str | None, takes("N", "Stop before more than this many calls to models.")]
BudgetTokens = Annotated[str | None, takes("N", "Stop before this many tokens, in and out.")]
BudgetDollars = Annotated[str | None, takes("DOLLARS", "Stop before this much is spent.")]
BudgetTime = Annotated[str | None, takes("TIME", "Stop after this long, such as 90m or 8h.")]
Price = Annotated[str | None, takes("PROMPT,REPLY", "Dollars for a million tokens of each.")]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the first prompt and the likely cost, and make no child.")
]
Config = Annotated[Path | None, takes("FILE", "Settings in YAML. Flags override them.")]
Replay = Annotated[Path | None, takes("DIR", "Score that run's individuals again, with no model.")]
AllowUnconfined = Annotated[
    bool, Option("--allow-unconfined", help="Accept a weak guard where the kernel cannot confine programs.")
]
Cluster = Annotated[str | None, takes("ADDRESS", "Work on this Ray cluster: HOST:PORT, ray://HOST, or auto.")]
JobCpus = Annotated[float | None, takes("N", "CPUs that each job has there. Default: 1.")]
JobGpus = Annotated[float | None, takes("N", "GPUs that each job has there. Default: 0.")]


def check_dry_run(dry_run: bool, replay: Path | None) -> None:
    if replay and dry_run:
        raise UsageError("A replay spends nothing, so it has no --dry-run.")


def given(**flags: Any) -> dict[str, Any]:
    """The flags that were given, as settings."""
    return {
        name: value
        for name, value in flags.items()
        if value is not None and value is not False and value != []
    }


@contextlib.contextmanager
def interruptible(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(message, file=sys.stderr)
        raise typer.Exit(130) from None


@contextlib.contextmanager
def running_users_code() -> Iterator[None]:
    """Wrap a run that can be resumed. What its scorer prints is masked, and is not among the results."""
    with (
        interruptible("Interrupted. Finished work is saved: run the same command to carry on."),
        contextlib.redirect_stderr(MaskedStream(sys.stderr)),
        contextlib.redirect_stdout(sys.stderr),
    ):
        yield
