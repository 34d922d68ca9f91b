"""The commands `dataset` and `finetune`."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ulmus.cli.flags import AsJson, interruptible, takes
from ulmus.cli.printing import table
from ulmus.core.errors import printable, unknown
from ulmus.report.meter import Meter

dataset = typer.Typer(help="Build data to train on.", no_args_is_help=True)


@dataset.command()
def diffs(
    sources: Annotated[
        list[Path], Argument(metavar="REPO...", help="Folders of git repositories, or of runs.")
    ],
    to: Annotated[Path, takes("FILE", "Ends in .parquet.")],
    language: Annotated[
        list[str] | None,
        takes("NAME", "Keep such files, such as python or .jl; repeatable. Default: the paper's rule."),
    ] = None,
    any_licence: Annotated[
        bool, Option("--any-licence", "--any-license", help="Keep repositories whatever their licence.")
    ] = False,
    metadata: Annotated[
        Path | None, takes("FILE", "A table with the columns repository, stars and, if you like, licence.")
    ] = None,
    min_stars: Annotated[int | None, takes("N", "Where --metadata gives them. Default: 101.", min=0)] = None,
    min_message: Annotated[int, Option(metavar="N", min=0, help="Characters of a commit message.")] = 11,
    max_size: Annotated[int, Option(metavar="N", min=1, max=2_000_000, help="Bytes of a file.")] = 100_000,
    unified: Annotated[
        int, Option(metavar="N", min=0, max=1000, help="Unchanged lines on each side of a change.")
    ] = 3,
    bugs: Annotated[
        int, Option(metavar="N", min=0, help="Also make so many bugs in each repository's Python.")
    ] = 0,
    split: Annotated[
        str | None, takes("BY", "repository or commit. Default: by repository from ten of them on.")
    ] = None,
    hold_out: Annotated[
        float, Option(metavar="SHARE", help="Of the repositories, or of each one's newest commits.")
    ] = 0.1,
    seed: Annotated[int, Option(metavar="N", help="Of the bugs and the held-out repositories.")] = 0,
    workers: Annotated[int | None, takes("N", "Default: one a core, up to 8.", min=1, max=1024)] = None,
    as_json: AsJson = False,
) -> None:
    """Write a row for each changed file, and count what the filters leave out."""
    from ulmus.training import languages
    from ulmus.training.dataset import Plan, build
    from ulmus.training.diffs import TEST, TRAIN, Skip
    from ulmus.training.history import Filters

    if (split := split and split.strip().lower()) not in (None, "repository", "repo", "commit"):
        raise unknown("split", split, ("repository", "commit"))
    if not 0 <= hold_out < 1:
        raise typer.BadParameter("It is a share from 0 to under 1, such as 0.1.", param_hint="--hold-out")
    if min_stars is not None and not metadata:
        raise typer.BadParameter(
            "The stars come from --metadata, so give that too.", param_hint="--min-stars"
        )
    stars = Plan.min_stars if min_stars is None else min_stars
    filters = Filters(languages.chosen(language) if language else None, min_message, max_size, unified)
    split = "repository" if split == "repo" else split
    plan = Plan(filters, metadata, stars, any_licence, bugs, split, hold_out, seed, workers)
    with Meter() as meter, interruptible(f"Interrupted. {to} is not written."):
        totals = build(sources, to, plan, meter.announce, meter.warn)
    kinds = {kind: {side: totals.rows[kind, side] for side in (TRAIN, TEST)} for kind, _ in totals.rows}
    if as_json:
        skipped = {reason.name.lower(): totals.skipped[reason] for reason in Skip}
        facts = {"rows": totals.rows.total(), "kinds": kinds, "split": totals.split}
        print(json.dumps(facts | {"held_out": totals.held_out, "skipped": skipped}, indent=2))
        return
    held = f"; held out: {', '.join(totals.held_out)}" if totals.held_out else ""
    print(printable(f"{to}: {totals.rows.total():,} rows, split by {totals.split}{held}\n"))
    rows = [(kind, *(f"{count:,}" for count in counts.values())) for kind, counts in kinds.items()]
    print(*table([("kind", TRAIN, TEST), *rows]), sep="\n")
    if left_out := [(reason, f"{totals.skipped[reason]:,}") for reason in Skip if totals.skipped[reason]]:
        print("", *table([("left out", ""), *left_out]), sep="\n")


def finetune(
    data: Annotated[
        Path,
        Argument(
            metavar="DATA",
            help="Parquet from `dataset diffs`, or JSON Lines, CSV or Parquet with prompt and completion.",
        ),
    ],
    out: Annotated[Path, takes("DIR", "For the checkpoints, and then the model.")],
    model: Annotated[str | None, takes("SPEC", "hf:NAME_OR_FOLDER. Default: SmolLM2-135M.")] = None,
    preset: Annotated[
        str | None, takes("NAME", "short, or paper for its full fine-tune. Flags override it.")
    ] = None,
    full: Annotated[
        bool | None, Option("--full/--lora", help="Train all weights, or an adapter. Default: an adapter.")
    ] = None,
    rank: Annotated[int | None, takes("N", "Of the adapter. Default: 16.")] = None,
    steps: Annotated[int | None, takes("N", "Default: 200.")] = None,
    batch: Annotated[int | None, takes("N", "Rows in a step, over all processes. Default: 8.")] = None,
    context: Annotated[int | None, takes("N", "Rows of more tokens are left out. Default: 1024.")] = None,
    learning_rate: Annotated[float | None, takes("RATE", "Default: 1e-3, or 1e-4 with --full.")] = None,
    edit_weight: Annotated[
        int | None, takes("N", "Of the token where a diff's new lines depart from the old. Default: 5.")
    ] = None,
    seed: Annotated[int | None, takes("N", "Default: 0.")] = None,
) -> None:
    """Tune a model on diffs or on prompts and completions. The same command resumes."""
    settings = {
        "model": model,
        "preset": preset,
        "full": full,
        "rank": rank,
        "steps": steps,
        "batch": batch,
        "context": context,
        "learning_rate": learning_rate,
        "edit_weight": edit_weight,
        "seed": seed,
    }
    from ulmus.training.finetune import finetune

    def watch(step: Any, total: int) -> None:
        if step.held_out_loss is None:
            meter.count("step", step.number, total, f"loss {step.loss:.3f}  ")
        else:
            meter.keep(f"step {step.number}/{total}  held-out loss {step.held_out_loss:.3f}")

    with (
        Meter(shown=os.environ.get("RANK", "0") == "0") as meter,
        interruptible("Interrupted. Run the same command to carry on from the last checkpoint."),
    ):
        record = finetune(data, out, settings, meter.announce, watch)
    if record:
        rows, losses = record.rows, list(record.held_out_loss.values())
        long = rows["read"] - rows["train"] - rows["test"]
        print(f"rows           {rows['train']:,} to train on, {rows['test']:,} held out, {long:,} too long")
        print(f"steps          {record.recipe.steps:,}, of {record.recipe.batch:,} rows each")
        change = f"{losses[0]:.3f} before, {losses[-1]:.3f} after" if losses else "too few rows to take one"
        print(f"held-out loss  {change}")
        print(f"Use it with: --model {shlex.quote(f'hf:{out}')}", file=sys.stderr)
