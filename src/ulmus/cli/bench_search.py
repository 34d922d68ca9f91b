"""The command `bench search`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ulmus.cli.bench_tables import dry_run_text, results_text
from ulmus.cli.flags import (
    AllowUnconfined,
    ApiBase,
    ApiKeyEnv,
    AsJson,
    Dtype,
    Price,
    given,
    running_users_code,
    takes,
)
from ulmus.core.errors import UlmusError, UsageError
from ulmus.report.meter import Meter, warn

_FOR_ALL = "for all the runs in --out together"


def search(
    tasks: Annotated[
        list[str] | None,
        Argument(
            metavar="[TASK]...",
            help="As for `run`. Default: tours, bin-packing, circles and equations.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Holds the runs and the results.")] = Path("runs/bench"),
    config: Annotated[
        Path | None, takes("FILE", "Settings in YAML, with any `variants`. Flags override them.")
    ] = None,
    variant: Annotated[
        list[str] | None, takes("'NAME: KEY=VALUE ...'", "Compare these settings too; repeatable.")
    ] = None,
    ablate: Annotated[
        list[str] | None, takes("NAMES", "Add a variant without each, as in repair,memory,tune+tree; or all.")
    ] = None,
    no_control: Annotated[bool, Option("--no-control", help="Leave out the variant with no model.")] = False,
    seeds: Annotated[int, Option(metavar="N", min=1, max=1000, help="Runs of a variant on a task.")] = 5,
    seed: Annotated[int | None, takes("N", "The first of them. Default: 0.")] = None,
    budget: Annotated[int | None, takes("N", "Children in each run. Default: 100.", min=1)] = None,
    budget_dollars: Annotated[str | None, takes("DOLLARS", f"The most to spend, {_FOR_ALL}.")] = None,
    budget_calls: Annotated[str | None, takes("N", f"The most calls to models, {_FOR_ALL}.")] = None,
    budget_tokens: Annotated[str | None, takes("N", f"The most tokens, {_FOR_ALL}.")] = None,
    budget_time: Annotated[str | None, takes("TIME", f"Such as 90m or 8h, {_FOR_ALL}.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Count the runs and show their likely cost, and make no child.")
    ] = False,
    model: Annotated[list[str] | None, takes("SPEC", "As for `run`. Default: SmolLM2-135M.")] = None,
    api_base: ApiBase = None,
    api_key_env: ApiKeyEnv = None,
    reasoning_effort: Annotated[str | None, takes("LEVEL", "Such as low, medium or high.")] = None,
    dtype: Dtype = None,
    max_tokens: Annotated[int | None, takes("N", "As for `run`.")] = None,
    price: Price = None,
    skip_failing: Annotated[bool, Option("--skip-failing", help="As for `run`.")] = False,
    operator: Annotated[list[str] | None, takes("NAME", "As for `run`.")] = None,
    workers: Annotated[int | None, takes("N", "Evaluations at once. Default: one a core.")] = None,
    allow_unconfined: AllowUnconfined = False,
    as_json: AsJson = False,
) -> None:
    """Compare models and settings on several tasks and seeds. The same command resumes."""
    flags = given(
        seed=seed,
        budget=budget,
        budget_dollars=budget_dollars,
        budget_calls=budget_calls,
        budget_tokens=budget_tokens,
        budget_time=budget_time,
        model=model,
        api_base=api_base,
        api_key_env=api_key_env,
        reasoning_effort=reasoning_effort,
        dtype=dtype,
        max_tokens=max_tokens,
        price=price,
        skip_failing=skip_failing,
        operator=operator,
        workers=workers,
        allow_unconfined=allow_unconfined,
    )
    if dry_run and as_json:
        raise UsageError("A dry run has no --json. Leave one of them out.")
    results = sys.stdout
    with running_users_code():
        from ulmus.bench.search.benchmark import run_benchmark
        from ulmus.bench.search.estimate import estimate
        from ulmus.bench.search.folder import BenchmarkFolder, read_note
        from ulmus.bench.search.plan import make_plan

        plan = make_plan(
            tasks or (),
            flags,
            seeds=seeds,
            config=config,
            variants=variant or (),
            ablate=ablate or (),
            control=not no_control,
            stored=read_note(out).limits,
        )
        if dry_run:
            folder = BenchmarkFolder(out)
            folder.check(plan)
            try:
                folder.check_keys(plan)
            except UlmusError as missing:
                warn(str(missing))
            print(dry_run_text(plan, estimate(plan, folder), folder.spend()), file=results)
            return
        report, error = run_benchmark(plan, out, Meter().keep)
    if report["finished"] or not error:
        print(json.dumps(report, indent=2) if as_json else results_text(report))
    if error:
        raise error
