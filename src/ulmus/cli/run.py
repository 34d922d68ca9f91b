"""The command `run`. Each flag but the first few is the setting of the same name."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ulmus.cli.flags import (
    AllowUnconfined,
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
    check_dry_run,
    given,
    running_users_code,
    takes,
)
from ulmus.cli.printing import print_replay_outcome, summary_text
from ulmus.core.errors import UsageError, printable
from ulmus.domains import DOMAINS


def run(
    task: Annotated[
        str,
        Argument(
            metavar="TASK",
            help="A repository's folder, a Python task file, an OpenEvolve, ShinkaEvolve or SkyDiscover "
            "folder, or: "
            f"{', '.join(DOMAINS)}.",
        ),
    ],
    more: Annotated[list[str] | None, Argument(metavar="", hidden=True)] = None,
    edit: Annotated[
        list[str] | None, takes("PATTERN", "The files of a repository that may change; repeatable.")
    ] = None,
    build: Annotated[str | None, takes("COMMAND", "Builds a repository's candidate.")] = None,
    check: Annotated[str | None, takes("COMMAND", "Has to succeed, such as the tests.")] = None,
    time: Annotated[str | None, takes("COMMAND", "Is to take less time.")] = None,
    score: Annotated[
        str | None, takes("COMMAND", "Prints a number, or JSON with a score, on its last line.")
    ] = None,
    minimize: Annotated[bool, Option("--minimize", help="A lower score is better.")] = False,
    held_out: Annotated[
        str | None, takes("COMMAND", "Is timed or scored for the seed and the patch, at the end.")
    ] = None,
    held_out_files: Annotated[
        list[str] | None, takes("PATTERN", "What only that command sees. Default: the files that it names.")
    ] = None,
    description: Annotated[str | None, takes("TEXT", "What the model should know of the task.")] = None,
    out: Annotated[Path | None, takes("DIR", "The run's folder. Default: runs/TASK.")] = None,
    config: Config = None,
    dry_run: DryRun = False,
    replay: Replay = None,
    start_from: Annotated[str | None, takes("DIR", "Start from that run's elites.", "--from")] = None,
    budget: Annotated[int | None, takes("N", "Children to ask for. Default: 320.")] = None,
    budget_calls: BudgetCalls = None,
    budget_tokens: BudgetTokens = None,
    budget_dollars: BudgetDollars = None,
    budget_time: BudgetTime = None,
    target: Annotated[str | None, takes("FITNESS", "Stop once this is reached.")] = None,
    model: Annotated[
        list[str] | None,
        takes(
            "SPEC",
            "KIND:NAME with an optional @URL; repeatable. The kinds are openai, anthropic, gemini, "
            "openrouter, azure, bedrock, cohere, ollama, vllm, llamacpp, triton, claude, codex and hf. "
            "Default: SmolLM2-135M.",
        ),
    ] = None,
    judge: Annotated[
        str | None, takes("SPEC", "The model that a scorer asks. Default: the first --model.")
    ] = None,
    api_base: ApiBase = None,
    api_key_env: ApiKeyEnv = None,
    reasoning_effort: Annotated[str | None, takes("LEVEL", "Such as low, medium or high.")] = None,
    dtype: Dtype = None,
    max_tokens: Annotated[
        int | None,
        takes("N", "Room for reasoning and reply, which grows if a reply is cut off. Default: 25,000."),
    ] = None,
    price: Price = None,
    skip_failing: Annotated[
        bool, Option("--skip-failing", help="Go on past requests that keep failing, and useless replies.")
    ] = False,
    operator: Annotated[
        list[str] | None,
        takes(
            "NAME",
            "rewrite, replace, agent, diff, crossover, complete, expression, span, guided, tune, tree, "
            "jitter, random or a task's own; repeatable. Default: by model.",
        ),
    ] = None,
    without: Annotated[
        list[str] | None,
        takes(
            "NAMES",
            "Parts of the search to turn off: world, founders, depth, memory, variety, ideas, repair, tune, "
            "tree or prices.",
        ),
    ] = None,
    trials: Annotated[
        int | None, takes("N", "Evaluations for a child of tune or tree. Default: by their cost.")
    ] = None,
    archive: Annotated[
        str | None, takes("NAME", "grid, deep-grid, cvt or population. Default: by task.")
    ] = None,
    islands: Annotated[int | None, takes("N", "Populations that exchange their best. Default: 1.")] = None,
    learn_every: Annotated[
        int | None, takes("N", "After every N children, an hf: model learns from those that entered the map.")
    ] = None,
    seed: Annotated[int | None, takes("N", "Fixes the whole run. Default: 0.")] = None,
    workers: Annotated[int | None, takes("N", "Evaluations at once. Default: one a core.")] = None,
    cluster: Cluster = None,
    job_cpus: JobCpus = None,
    job_gpus: JobGpus = None,
    sandbox: Annotated[
        str | None, takes("WHERE", "kernel, gvisor, or the address of `ulmus serve`. Default: kernel.")
    ] = None,
    window: Annotated[
        int | None, takes("N", "Most jobs in flight. Default: 4 at first, and 64 in a long run.")
    ] = None,
    timeout: Annotated[
        float | None, takes("SECONDS", "For one evaluation. Default: 300; less for a built-in task.")
    ] = None,
    python: Annotated[
        str | None, takes("PATH", "The Python, or its environment, for candidates, commands or an evaluator.")
    ] = None,
    allow_read: Annotated[
        list[str] | None, takes("PATH", "Let commands or an evaluator read this; repeatable.")
    ] = None,
    allow_write: Annotated[list[str] | None, takes("PATH", "Let it write there; repeatable.")] = None,
    pass_env: Annotated[list[str] | None, takes("NAME", "Give it this variable; repeatable.")] = None,
    allow_network: Annotated[bool, Option("--allow-network", help="Let it use the network.")] = False,
    allow_gpu: Annotated[bool, Option("--allow-gpu", help="Let it use the GPU.")] = False,
    allow_unconfined: AllowUnconfined = False,
) -> None:
    """Start a run, or resume or extend the one in --out."""
    if more:
        raise UsageError(
            f"There is one task, so {more[0]!r} is a word too many. Put quotes around each command and each "
            "pattern, as in --edit 'src/*.py', or the shell takes it apart."
        )
    settings = given(
        edit=edit,
        build=build,
        check=check,
        time=time,
        score=score,
        minimize=minimize,
        held_out=held_out,
        held_out_files=held_out_files,
        description=description,
        start_from=start_from,
        budget=budget,
        budget_calls=budget_calls,
        budget_tokens=budget_tokens,
        budget_dollars=budget_dollars,
        budget_time=budget_time,
        target=target,
        model=model,
        judge=judge,
        api_base=api_base,
        api_key_env=api_key_env,
        reasoning_effort=reasoning_effort,
        dtype=dtype,
        max_tokens=max_tokens,
        price=price,
        skip_failing=skip_failing,
        operator=operator,
        archive=archive,
        islands=islands,
        learn_every=learn_every,
        seed=seed,
        workers=workers,
        cluster=cluster,
        job_cpus=job_cpus,
        job_gpus=job_gpus,
        sandbox=sandbox,
        window=window,
        without=without,
        trials=trials,
        timeout=timeout,
        python=python,
        allow_read=allow_read,
        allow_write=allow_write,
        pass_env=pass_env,
        allow_network=allow_network,
        allow_gpu=allow_gpu,
        allow_unconfined=allow_unconfined,
    )
    from ulmus.elites.default_folder import origin_of, unshared
    from ulmus.elites.preview import preview
    from ulmus.elites.run import evolve

    name = Path(task).resolve().name if Path(task).is_dir() else Path(task).stem
    out = out or unshared(Path("runs", name.lower() + ("-replay" if replay else "")), origin_of(task))
    check_dry_run(dry_run, replay)
    if start_from and Path(start_from).resolve() == out.resolve() and not dry_run:
        raise UsageError("--from starts a new run, which needs a folder of its own. Give another --out.")
    results = sys.stdout
    with running_users_code():
        if dry_run:
            print(printable(preview(task, settings, config, out)), file=results)
            return
        result = evolve(task, out=out, config=config, replay=replay, **settings)
    print(summary_text(summary := result.summary(), genome=False))
    print_replay_outcome(replay, result.digest)
    folder = shlex.quote(str(result.folder))
    print(f"See it with: ulmus report {folder}", file=sys.stderr)
    if summary["patch"]:
        where = "" if Path(task).resolve() == Path.cwd() else f" -C {shlex.quote(task)}"
        print(f"Apply it with: ulmus export {folder} --format patch | git{where} apply", file=sys.stderr)
