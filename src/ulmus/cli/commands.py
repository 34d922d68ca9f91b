"""The commands and their flags."""

import contextlib
import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ulmus.cli.printing import summary_text
from ulmus.core.errors import UlmusError, UsageError, unknown

app = typer.Typer(
    help="Evolve programs and texts with language models.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Folder = Annotated[Path, Argument(metavar="DIR", help="A run's folder.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"ulmus {version('ulmus')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    task: Annotated[str, Argument(metavar="TASK", help="A built-in task (sodarace) or a Python task file.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="The run's folder. Default: runs/TASK.")] = None,
    budget: Annotated[int | None, Option(metavar="N", help="Children to ask for. Default: 320.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Fixes the whole run. Default: 0.")] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Evaluations at once. Default: one a core.")
    ] = None,
    window: Annotated[int | None, Option(metavar="N", help="Most jobs in flight. Default: 64.")] = None,
    timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="For one evaluation. Default: 10.")
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="SPEC", help="hf:NAME_OR_FOLDER; repeatable. Default: SmolLM2-135M.")
    ] = None,
    operator: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="guided, span, complete, rewrite, jitter or random; repeatable. Default: by model.",
        ),
    ] = None,
    archive: Annotated[str | None, Option(metavar="NAME", help="grid.")] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Settings in YAML. Flags override them.")
    ] = None,
    replay: Annotated[
        Path | None, Option(metavar="DIR", help="Make that run again from its log, with no model.")
    ] = None,
    allow_unconfined: Annotated[
        bool,
        Option("--allow-unconfined", help="Accept a weak guard where the kernel cannot confine programs."),
    ] = False,
) -> None:
    """Start a run, or resume or extend the one in --out."""
    from ulmus.api import evolve
    from ulmus.api.result import open_run
    from ulmus.api.settings import read_config

    flags = {
        "budget": budget,
        "seed": seed,
        "workers": workers,
        "window": window,
        "timeout": timeout,
        "model": model or None,
        "operator": operator or None,
        "archive": archive,
        "allow_unconfined": allow_unconfined or None,
    }
    settings = read_config(config) if config else {}
    settings |= {name: value for name, value in flags.items() if value is not None}
    out = out or Path("runs", Path(task).stem.lower() + ("-replay" if replay else ""))
    if replay and replay.resolve() == out.resolve():
        raise UsageError("A replay needs a folder of its own. Give another --out.")
    try:
        with contextlib.redirect_stdout(sys.stderr):  # what a scorer prints is not a result
            result = evolve.run(task, out, settings, replay=replay)
    except KeyboardInterrupt:
        print("Interrupted. Finished work is saved: run the same command to carry on.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(summary_text(result.summary(), genome=False))
    if replay:
        original = open_run(replay)
        if result.progress.evaluated != original.progress.evaluated:
            print(f"Nothing was compared: {replay} has another number of children by now.", file=sys.stderr)
        elif result.digest == original.digest:
            print(f"The archive equals that of {replay}.", file=sys.stderr)
        else:
            raise UlmusError(
                f"The archive differs from that of {replay}: the task or its scores are not the same."
            )
    print(f"See it with: ulmus report {shlex.quote(str(out))}", file=sys.stderr)


@app.command()
def show(folder: Folder, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Summarise a run, finished or live."""
    from ulmus.api.result import open_run

    summary = open_run(folder).summary()
    print(json.dumps(summary, indent=2) if as_json else summary_text(summary, genome=True))


@app.command()
def export(
    folder: Folder,
    elites: Annotated[bool, Option("--elites", help="Only those in the archive.")] = False,
    format: Annotated[
        str | None, Option(metavar="jsonl|csv|parquet", help="Default: by the ending of --to, or jsonl.")
    ] = None,
    to: Annotated[Path | None, Option(metavar="FILE", help="Default: standard output.")] = None,
) -> None:
    """Print a run's individuals, one row each, in order of id."""
    from ulmus.api.export import WRITERS
    from ulmus.api.files import replacing
    from ulmus.api.result import open_run

    ending = to.suffix[1:].lower() if to else ""
    format = format.lower() if format else ending if ending in WRITERS else "jsonl"
    if format not in WRITERS:
        raise unknown("format", format, WRITERS)
    if format == "parquet" and not to and sys.stdout.isatty():
        raise UsageError("Parquet is not text. Give --to FILE.")
    result = open_run(folder)
    rows = sorted(result.archive, key=lambda elite: elite.id) if elites else result.individuals()
    with replacing(to) if to else contextlib.nullcontext(sys.stdout.buffer) as file:
        WRITERS[format](rows, list(result.summary()["settings"]["measures"] or ()), file)
        file.flush()


@app.command()
def report(
    folder: Folder,
    picture: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the map: .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Write DIR/report.html, a page that works offline."""
    from ulmus.api.files import replacing
    from ulmus.api.result import open_run

    if picture and picture.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"The picture {picture} should end in .png, .svg or .pdf.")
    result = open_run(folder)
    print(result.report())
    if picture:
        with replacing(picture) as file:
            result.plot().savefig(file, format=picture.suffix[1:].lower())
        print(picture)


@app.command()
def doctor() -> None:
    """Say what this machine can confine and accelerate."""
    from ulmus.api.doctor import findings

    for topic, finding in findings():
        print(f"{topic:<9}{finding}")
