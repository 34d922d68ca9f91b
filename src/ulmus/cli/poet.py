"""The commands `poet`, `terrain` and `dataset terrains`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ulmus.cli.flags import (
    ApiBase,
    ApiKeyEnv,
    BudgetCalls,
    BudgetDollars,
    BudgetTime,
    BudgetTokens,
    Cluster,
    Config,
    DryRun,
    Dtype,
    JobCpus,
    JobGpus,
    Price,
    Replay,
    Seed,
    check_dry_run,
    given,
    interruptible,
    takes,
)
from ulmus.cli.printing import print_replay_outcome, summary_text, without_sky
from ulmus.core.errors import printable
from ulmus.report.meter import Meter

Model = Annotated[str | None, takes("SPEC", "As for `run`. Default: SmolLM2-135M, tuned on first use.")]
Workers = Annotated[int | None, takes("N", "Processes that train. Default: one a core.", min=1, max=1024)]

CARRY_ON = "Interrupted. Run the same command to carry on."


def poet(
    out: Annotated[Path | None, takes("DIR", "The run's folder. Default: one under runs/.")] = None,
    generator: Annotated[
        str | None,
        takes("NAME", "llm, feedback (a model that is told how the robots did), cppn or code. Default: llm."),
    ] = None,
    preset: Annotated[str | None, takes("NAME", "quick, quarter-hour or paper. Default: quick.")] = None,
    iterations: Annotated[int | None, takes("N", "Default: the preset's. More extend a run.")] = None,
    budget_calls: BudgetCalls = None,
    budget_tokens: BudgetTokens = None,
    budget_dollars: BudgetDollars = None,
    budget_time: BudgetTime = None,
    seed: Annotated[int | None, takes("N", "Default: 0.")] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    job_cpus: JobCpus = None,
    job_gpus: JobGpus = None,
    robot: Annotated[Path | None, takes("FILE", "From Evolution Gym's design tool.")] = None,
    model: Model = None,
    caption_model: Annotated[
        str | None, takes("SPEC", "Mutates captions. Default: --model, untuned.")
    ] = None,
    api_base: ApiBase = None,
    api_key_env: ApiKeyEnv = None,
    price: Price = None,
    dtype: Dtype = None,
    config: Config = None,
    dry_run: DryRun = False,
    replay: Replay = None,
) -> None:
    """Evolve terrains together with soft robots that learn to cross them. The same command resumes."""
    settings = given(
        generator=generator,
        preset=preset,
        iterations=iterations,
        budget_calls=budget_calls,
        budget_tokens=budget_tokens,
        budget_dollars=budget_dollars,
        budget_time=budget_time,
        seed=seed,
        workers=workers,
        cluster=cluster,
        job_cpus=job_cpus,
        job_gpus=job_gpus,
        robot=robot,
        model=model,
        caption_model=caption_model,
        api_base=api_base,
        api_key_env=api_key_env,
        price=price,
        dtype=dtype,
    )
    with interruptible(CARRY_ON):
        from ulmus.llm_poet.preview import preview
        from ulmus.llm_poet.run import poet

        check_dry_run(dry_run, replay)
        if dry_run:
            print(printable(preview(settings, config, out)))
            return
        result = poet(out=out, config=config, replay=replay, **settings)
    print(summary_text(result.summary(), genome=False))
    print_replay_outcome(replay, result.digest)
    print(f"See it with: ulmus report {shlex.quote(str(result.folder))}", file=sys.stderr)


def terrain(
    caption: Annotated[str, Argument(metavar="CAPTION", help='Such as "many holes and a hill".')],
    to: Annotated[
        Path | None, takes("FILE", "Also save it: .png, .svg, .txt, or .json for Evolution Gym.")
    ] = None,
    width: Annotated[int, Option(metavar="N", min=20, max=400, help="Voxels.")] = 100,
    seed: Seed = 0,
    model: Model = None,
    api_base: ApiBase = None,
    dtype: Dtype = None,
    api_key_env: ApiKeyEnv = None,
) -> None:
    """Draw a terrain from a caption, as rows of H (hard), S (soft) and - (empty)."""
    with Meter() as meter, interruptible(CARRY_ON):
        from ulmus.llm_poet.one_terrain import draw_terrain

        drawn = draw_terrain(
            caption,
            width,
            seed,
            given(model=model, api_base=api_base, api_key_env=api_key_env, dtype=dtype),
            to,
            meter,
        )
    print(without_sky(drawn.text))


def terrains(
    to: Annotated[Path, takes("FILE", "Ends in .jsonl.")],
    own: Annotated[
        Path | None, Argument(metavar="[TABLE]", help="Your own terrains: the columns file and caption.")
    ] = None,
    format: Annotated[
        str, Option(metavar="NAME", help="pairs, for `finetune`, or chat, for a hosted fine-tune.")
    ] = "pairs",
    count: Annotated[int, Option(metavar="N", min=0, max=100_000, help="Terrains that code makes.")] = 2400,
    repeat: Annotated[int, Option(metavar="N", min=1, max=1000, help="Copies of each of your own.")] = 1,
    seed: Seed = 0,
) -> None:
    """Write captioned terrains to tune a model on."""
    with Meter() as meter, interruptible(f"Interrupted. {to} is not written."):
        from ulmus.llm_poet.terrains.dataset import captioned, write_set

        yours = list(captioned(own, meter.warn)) * repeat if own else []
        rows = write_set(to, format, count, seed, yours)
    print(f"Terrains in {to}: {rows:,}, with {len(yours):,} of your own")
