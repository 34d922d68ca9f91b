"""LLM-POET's Figures 6 and 7: each generator's gain over PPO alone. It resumes, and takes hours."""

import argparse
import statistics
from pathlib import Path

from study import interval, table

import ulmus
from ulmus.llm_poet.benching import open_bench
from ulmus.llm_poet.figures import draw_gains
from ulmus.llm_poet.ppo_alone.compare import compare
from ulmus.report.meter import Meter
from ulmus.run.settings import Placement

GENERATORS = "llm", "cppn", "code"  # the paper's two, and the control


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--iterations", type=int, help="default: the preset's")
    parser.add_argument("--terrains", type=int, default=3, help="of each run that get controls")
    parser.add_argument("--match", nargs="+", default=["pair", "lineage"], choices=["pair", "lineage"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/experiments/poet"))
    flags = parser.parse_args()
    runs, gains = {}, {}
    for seed in range(flags.seeds):  # so that a comparison which is cut short is still an even one
        for generator in GENERATORS:
            out = flags.out / f"{flags.preset}-{generator}-{seed}"
            run = ulmus.poet(
                generator=generator, preset=flags.preset, iterations=flags.iterations, seed=seed, out=out
            )
            runs.setdefault(generator, []).append(run.summary())
            for match in flags.match:
                with Meter() as meter, open_bench(out, Placement(), meter.warn) as bench:
                    gains.setdefault((generator, match), []).append(
                        compare(bench, match, flags.terrains, 5, meter)
                    )
    names = "valid", "annecs", "transfers"
    rows = [[name, *(interval([run[key] for run in some]) for key in names)] for name, some in runs.items()]
    table(["Generator", "Admitted", "ANNECS", "Transfers"], rows)
    pooled = {
        key: some[0].model_copy(update={"terrains": [row for one in some for row in one.terrains]})
        for key, some in gains.items()
    }
    table(
        ["Generator", "Steps", "Terrains", "Gain, over terrains", "Gain, over seeds", "Skewness"],
        (
            [
                *key,
                len(one.terrains),
                interval(one.differences),
                interval([statistics.fmean(run.differences) for run in gains[key]]),
                "" if one.skewness is None else f"{one.skewness:.2f}",
            ]
            for key, one in pooled.items()
        ),
    )
    for match in flags.match:
        figure = draw_gains({generator: pooled[generator, match].differences for generator in GENERATORS})
        figure.savefig(flags.out / f"figure7-{match}.png")


if __name__ == "__main__":
    main()
