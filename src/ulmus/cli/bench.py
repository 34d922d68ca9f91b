"""The commands `bench parity` and `bench bugs`."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from ulmus.cli.bench_search import search
from ulmus.cli.flags import (
    AllowUnconfined,
    ApiBase,
    ApiKeyEnv,
    AsJson,
    Dtype,
    Seed,
    given,
    interruptible,
    takes,
)
from ulmus.cli.printing import table
from ulmus.core.errors import printable
from ulmus.report.meter import Meter

if TYPE_CHECKING:
    from ulmus.bench.scores import Benchmark

bench = typer.Typer(help="Compare searches, and run the papers' benchmarks.", no_args_is_help=True)
bench.command()(search)

_MOST = 100_000  # samples
_MADE = 100  # bugs of each kind

Model = Annotated[str | None, takes("SPEC", "As for `run`. Default: SmolLM2-135M.")]
Operator = Annotated[
    str | None,
    takes("NAME", "diff, complete, rewrite, replace, span, crossover or jitter. Default: by model."),
]
Temperature = Annotated[float | None, takes("T", "Default: the operator's; 0.8 for diff and complete.")]
Out = Annotated[Path | None, takes("DIR", "Keep the replies there, so that the same command resumes.")]


@bench.command()
def parity(
    model: Model = None,
    operator: Operator = None,
    samples: Annotated[
        int, Option(metavar="N", min=1, max=_MOST, help="For each count of bugs. The paper has 3,200.")
    ] = 100,
    api_base: ApiBase = None,
    api_key_env: ApiKeyEnv = None,
    temperature: Temperature = None,
    dtype: Dtype = None,
    seed: Seed = 0,
    out: Out = None,
    allow_unconfined: AllowUnconfined = False,
    as_json: AsJson = False,
) -> None:
    """4-Parity: one to five bugs in a function, which is then run on all its inputs."""
    settings = given(
        model=model,
        operator=operator,
        api_base=api_base,
        api_key_env=api_key_env,
        temperature=temperature,
        dtype=dtype,
        seed=seed,
        allow_unconfined=allow_unconfined,
    )
    with _bench(settings, out) as running:
        report = running.parity(samples)
    print(json.dumps(report, indent=2) if as_json else _text(report, "bugs", "correct"))


@bench.command()
def bugs(
    data: Annotated[
        Path | None,
        takes(
            "PATH",
            "A file in the GitHub Bugs format; a set of diffs, for its test split; or a folder of Python to "
            "make bugs in. Default: the standard library.",
        ),
    ] = None,
    save: Annotated[Path | None, takes("FILE", "Only write the bugs there, in that format.")] = None,
    model: Model = None,
    operator: Operator = None,
    samples: Annotated[
        int | None,
        takes("N", f"For each kind. Default: each bug once, or {_MADE} from a folder.", min=1, max=_MOST),
    ] = None,
    max_length: Annotated[
        int, Option(metavar="N", min=1, help="Characters; longer code is left out.")
    ] = 4000,
    api_base: ApiBase = None,
    api_key_env: ApiKeyEnv = None,
    temperature: Temperature = None,
    dtype: Dtype = None,
    seed: Seed = 0,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """GitHub Bugs: one wrong variable or operator in a function, which has to be restored exactly."""
    settings = given(
        model=model,
        operator=operator,
        api_base=api_base,
        api_key_env=api_key_env,
        temperature=temperature,
        dtype=dtype,
        seed=seed,
    )
    with _bench(settings, out) as running:
        from ulmus.bench.cases import read_bugs, save_bugs

        found, long = read_bugs(data, samples or _MADE, max_length, seed)
        if long:
            running.warn(f"Longer than --max-length, and left out: {long:,}. Kept: {len(found):,}.")
        if save:
            save_bugs(found, save)
            print(f"Bugs in {save}: {len(found):,}")
            return
        report = running.bugs(found, samples)
    print(json.dumps(report, indent=2) if as_json else _text(report, "task", "exact"))


@contextlib.contextmanager
def _bench(settings: Mapping[str, Any], out: Path | None) -> Iterator["Benchmark"]:
    kept = "Run the same command to carry on." if out else "With --out, the replies would be kept."
    with Meter() as meter, interruptible(f"Interrupted. {kept}"):
        from ulmus.bench.scores import Benchmark
        from ulmus.elites.settings import Settings
        from ulmus.run.settings import validate

        yield Benchmark(
            validate(Settings, settings), out, meter.keep, partial(meter.count, "sample"), meter.warn
        )


def _text(report: Mapping[str, Any], key: str, correct: str) -> str:
    def cell(share: Mapping[str, float] | None) -> str:
        return "{share:.1%} ({low:.1%} to {high:.1%})".format_map(share) if share else "-"

    rows = [
        (str(row[key]), f"{row['samples']:,}", *(cell(row[name]) for name in ("correct", "valid", "headers")))
        for row in (*report["rows"], {key: "all", **report["all"]})
    ]
    failures = ", ".join(f"{count:,} {status}" for status, count in report["failures"].items())
    lines = [
        f"{report['operator']}, with {report['model'] or 'no model'}. The intervals are of 95 %.\n",
        *table([(key, "samples", correct, "valid", "right headers"), *rows]),
        *[f"\nFailed: {failures}"] * bool(failures),
    ]
    return printable("\n".join(lines))
