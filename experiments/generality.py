"""Which of POET's generators gives the most general agents, at equal steps? It resumes, and takes an hour."""

import argparse
import statistics
from itertools import combinations
from pathlib import Path

from scipy import optimize, stats
from study import interval, table

import ulmus
from ulmus.llm_poet.benching import open_bench
from ulmus.llm_poet.log import PoetLog
from ulmus.llm_poet.ppo import UPDATE
from ulmus.llm_poet.reproduction import OUTDONE
from ulmus.llm_poet.settings import GENERATORS, with_preset
from ulmus.llm_poet.unseen.play import play_unseen
from ulmus.llm_poet.unseen.scores import POET, Generality, Side
from ulmus.models import kept_loaded
from ulmus.report.meter import Meter
from ulmus.run.settings import Placement


def run_for(steps: int, generator: str, seed: int, out: Path) -> ulmus.Result:
    """Extend a run until one more iteration of a full population would pass the steps."""
    usual, iterations, done = with_preset({}), 0, 0
    most = usual.population * usual.updates * UPDATE  # in an iteration
    while more := max(0, steps - done) // most:
        iterations += max(1, int(0.9 * more))  # transfers train too
        summary = (
            run := ulmus.poet(generator=generator, seed=seed, iterations=iterations, out=out)
        ).summary()
        iterations, done = summary["iteration"], summary["steps"]
    return run


def detectable(differences: list[float]) -> float:
    """The true difference that a paired t-test at 5 % would find four times in five, with this spread."""
    freedom = len(differences) - 1
    critical = stats.t.ppf(0.975, freedom)
    shift = optimize.brentq(lambda shift: stats.nct.sf(critical, freedom, shift) - 0.8, 0, 30)
    return shift * statistics.stdev(differences) / len(differences) ** 0.5


def is_viable(child: ulmus.Individual) -> bool:
    return child.ok or child.feedback == OUTDONE


def admitted_in_twos(run: ulmus.Result) -> float:
    """The share that is admitted if each reproduction ends with its first two that hold a viable child."""
    made = 0
    with PoetLog(run.folder) as log:
        for one in log.rounds():
            brood = [is_viable(child) for child in one.births if child.parents]
            made += brood.index(True) // 2 * 2 + 2 if any(brood) else len(brood)
    return 100 * run.progress.valid / made


def viable_at_first(run: ulmus.Result) -> float:
    """The share that is viable of each reproduction's first two children, which every generator makes."""
    with PoetLog(run.folder) as log:
        broods = ([child for child in one.births if child.parents] for one in log.rounds())
        return 100 * statistics.fmean(is_viable(child) for brood in broods for child in brood[:2])


def print_runs(runs: dict[str, list[ulmus.Result]]) -> None:
    columns = {
        "Steps": lambda run: run.summary()["steps"],
        "Children": lambda run: run.progress.evaluated,
        "Viable (%)": viable_at_first,
        "Admitted (%)": lambda run: 100 * run.progress.valid / run.progress.evaluated,
        "In twos (%)": admitted_in_twos,
        "Admitted": lambda run: run.progress.valid,
        "Solved": lambda run: len(run.summary()["solved"]),
        "Model calls": lambda run: run.summary()["model_calls"],
    }
    rows = (
        [name, *(interval(list(map(column, some))) for column in columns.values())]
        for name, some in runs.items()
    )
    table(["Generator", *columns], rows)


def print_tests(tests: dict[str, list[Generality]]) -> None:
    """The paper's question is `llm` minus `cppn`. The other intervals are not corrected for their number."""
    everyone = [test for some in tests.values() for test in some]
    # Only the terrains that every run has played count.
    shared = set.intersection(*({one.name for one in test.terrains} for test in everyone))
    sides: dict[str, list[Side]] = {}
    for generator, some in tests.items():
        for test in some:
            test.terrains = [one for one in test.terrains if one.name in shared]
            for side in test.sides:
                sides.setdefault(generator if side.name == POET else side.name, []).append(side)
    sources = list(sides[GENERATORS[0]][0].by_source)
    print(f"\n{len(shared)} terrains")
    table(
        ["Agent", "Mean", *sources, "Best of its agents"],
        (
            [
                name,
                interval([one.mean for one in some]),
                *(interval([one.by_source[source] for one in some]) for source in sources),
                interval([one.best_of_all for one in some]),
            ]
            for name, some in sides.items()
        ),
    )
    pairs = {
        f"{a} minus {b}": [one.mean - other.mean for one, other in zip(sides[a], sides[b], strict=True)]
        for a, b in combinations(sides, 2)
    }
    table(
        ["Seed by seed", "Difference", "Detectable"],
        ([name, interval(some), f"{detectable(some):.2f}"] for name, some in pairs.items()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4_000_000, help="of training, in a run or a control")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5], help="0 chose the prompts")
    parser.add_argument("--worlds", type=Path, nargs="*", default=[], help="Evolution Gym's, as its JSON")
    parser.add_argument("--out", type=Path, default=Path("runs/experiments/generality"))
    flags = parser.parse_args()
    runs, tests = {}, {}
    with kept_loaded():
        for seed in flags.seeds:
            for generator in GENERATORS:
                run = run_for(flags.steps, generator, seed, flags.out / f"{generator}-{seed}")
                with Meter() as meter, open_bench(run.folder, Placement(), meter.warn) as bench:
                    # The controls depend on the seed and the steps alone, so the generators share them.
                    test = play_unseen(bench, flags.worlds, meter, controls=generator == GENERATORS[-1])
                runs.setdefault(generator, []).append(run)
                tests.setdefault(generator, []).append(test)
    if len(flags.seeds) > 1:
        print_runs(runs)
        print_tests(tests)


if __name__ == "__main__":
    main()
