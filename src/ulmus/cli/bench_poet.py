"""The command `bench poet`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ulmus.cli.flags import AsJson, Cluster, interruptible, takes
from ulmus.cli.poet import CARRY_ON, Workers
from ulmus.cli.printing import table
from ulmus.core.errors import UsageError, printable, unknown
from ulmus.core.fields import lowered
from ulmus.report.meter import Meter

if TYPE_CHECKING:
    from ulmus.llm_poet.ppo_alone.gains import Gains

_TESTS = "unseen", "paper", "both"


def bench_poet(
    folder: Annotated[Path, Argument(metavar="DIR", help="A finished run of `ulmus poet`.")],
    test: Annotated[
        str,
        Option(
            metavar="NAME",
            help="unseen (terrains that the run never had), paper (the gain on its own), or both.",
        ),
    ] = "both",
    worlds: Annotated[
        list[Path] | None, takes("PATH", "For unseen: also a world of Evolution Gym, or a folder of them.")
    ] = None,
    match: Annotated[
        str,
        Option(metavar="WHOM", help="For paper: a control gets the steps of the pair, or of its lineage."),
    ] = "pair",
    terrains: Annotated[int | None, takes("N", "For paper: a random sample. Default: all.", min=1)] = None,
    controls: Annotated[int, Option(metavar="N", min=1, max=100, help="For paper: on each terrain.")] = 5,
    workers: Workers = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Compare a run's agents with plain PPO: on terrains that it never had, and on its own. It resumes."""
    if (test := lowered(test)) not in _TESTS:
        raise unknown("choice of --test", test, _TESTS)
    if worlds and test == "paper":
        raise UsageError("--worlds are for the test unseen. Leave out one of --worlds and --test paper.")
    if test == "unseen" and (match, terrains, controls) != ("pair", None, 5):
        raise UsageError("--match, --terrains and --controls are for the test paper. Leave them out.")
    found: dict[str, Any] = {}
    with Meter() as meter, interruptible(CARRY_ON):
        from ulmus.llm_poet.benching import open_bench
        from ulmus.llm_poet.ppo_alone.compare import checked_match, compare, sample
        from ulmus.llm_poet.unseen.play import play_unseen
        from ulmus.llm_poet.unseen.scores import write_generality
        from ulmus.run.settings import Placement, validate

        match, placement = checked_match(match), validate(Placement, {"workers": workers, "cluster": cluster})
        lines = []
        with open_bench(folder, placement, meter.warn) as bench:
            if test != "unseen":
                sample(bench)  # which refuses a run with no new terrain, before anything is trained
            if test != "paper":
                write_generality(bench.folder, unseen := play_unseen(bench, worlds or (), meter))
                found["unseen"] = unseen.model_dump(mode="json")
                lines += [*table(unseen.rows()), "", unseen.words(), ""]
            if test != "unseen":
                found |= (gains := compare(bench, match, terrains, controls, meter)).model_dump(mode="json")
                lines += _gains_text(gains)
    print(json.dumps(found, indent=2) if as_json else printable("\n".join(lines).rstrip()))
    if test != "unseen":
        print(f"Figures: {folder / 'figure6.png'}, {folder / f'figure7-{match}.png'}", file=sys.stderr)


def _gains_text(gains: "Gains") -> list[str]:
    rows = [
        (str(one.id), f"{one.steps:,}", *(f"{score:.2f}" for score in (one.poet, max(one.controls), gain)))
        for one, gain in zip(gains.terrains, gains.differences, strict=True)
    ]
    margin = "" if gains.margin is None else f" ± {gains.margin:.2f} (95 %)"
    skewness = "" if gains.skewness is None else f", skewness {gains.skewness:.2f}"
    head = "terrain", "steps", "POET", "PPO alone", "gain"
    return [*table([head, *rows]), "", f"mean gain {gains.mean:.2f}{margin}{skewness}"]
