"""The commands and their flags."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ulmus.cli import poet, training
from ulmus.cli.bench import bench
from ulmus.cli.bench_poet import bench_poet
from ulmus.cli.flags import AsJson
from ulmus.cli.optimize import optimize
from ulmus.cli.printing import failed_idea_text, summary_text
from ulmus.cli.run import run
from ulmus.cli.serve import serve
from ulmus.cli.ui import ui
from ulmus.core.errors import UsageError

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


app.command()(run)
app.command()(optimize)


@app.command()
def init(
    path: Annotated[Path, Argument(metavar="[PATH]", help="A file that ends in .py, or a folder.")] = Path(),
) -> None:
    """Propose settings for a repository, or write a working task to edit."""
    from ulmus.repository.proposal import FILENAME, propose
    from ulmus.tasks.starter import write_new, write_starter

    if proposal := path.is_dir() and propose(path):
        print(written := write_new(path / FILENAME, proposal.text))
        advice = "Check its commands" if proposal.is_whole else "Name a benchmark in it"
        command = shlex.join(["ulmus", "run", str(path), "--config", str(written), "--dry-run"])
        print(f"{advice}, and then try it with: {command} --model MODEL", file=sys.stderr)
        return
    print(written := write_starter(path))
    print(
        f"Try it with: ulmus run {shlex.quote(str(written))} --operator jitter --budget 50", file=sys.stderr
    )


@app.command()
def show(
    folder: Folder,
    as_json: AsJson = False,
    failed: Annotated[
        bool, Option("--failed", help="List the ideas that failed or lost instead, the latest first.")
    ] = False,
) -> None:
    """Say what a run has found and what that cost, whether it is finished or live."""
    from ulmus.results import open_run

    result = open_run(folder)
    if not failed:
        summary = result.summary()
        print(json.dumps(summary, indent=2) if as_json else summary_text(summary, genome=True))
        return
    step = None
    for step in result.failed_ideas():
        print(json.dumps(step) if as_json else failed_idea_text(step))
    if not step:
        print("The run has no idea of a model's that failed or lost.", file=sys.stderr)


@app.command()
def export(
    folder: Folder,
    elites: Annotated[bool, Option("--elites", help="Only those in the archive.")] = False,
    format: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="patch or unpruned-patch, of the best; jsonl, csv or parquet; svg, into a folder, for a "
            "task that draws; p3 or training for puzzle-pairs; evogym, agents or films for POET. "
            "Default: as --to ends, or jsonl.",
        ),
    ] = None,
    to: Annotated[
        Path | None, Option(metavar="FILE", help="A folder, for svg. Default: standard output.")
    ] = None,
) -> None:
    """Print a run's individuals, one row each, or its best as a patch."""
    from ulmus.results import open_run

    open_run(folder).export(to, format or "", elites=elites)


@app.command()
def report(
    folder: Folder,
    picture: Annotated[
        Path | None, Option(metavar="FILE", help="Also save the map, or POET's tree: .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Write DIR/report.html, a page that works offline."""
    from ulmus.report.drawing import styled
    from ulmus.results import open_run
    from ulmus.run.output_files import replacing

    if picture and picture.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"The picture {picture} should end in .png, .svg or .pdf.")
    result = open_run(folder)
    print(result.report())
    if picture:
        with replacing(picture) as file, styled():
            result.plot().savefig(file, format=picture.suffix[1:].lower())
        print(picture)


app.command()(ui)
app.command()(serve)
app.command()(poet.poet)
app.command()(poet.terrain)
training.dataset.command()(poet.terrains)
bench.command("poet")(bench_poet)
app.command()(training.finetune)
app.add_typer(training.dataset, name="dataset")
app.add_typer(bench, name="bench")


@app.command()
def doctor() -> None:
    """Say what this machine can confine and accelerate."""
    from ulmus.cli.doctor import findings

    for topic, finding in findings():
        print(f"{topic:<9}{finding}")
