"""Ulmus beside OpenEvolve on that tool's own examples, with one model and the same number of calls to it.

A pilot, on a seed that the contest does not use, finds the mode in which the model does best for OpenEvolve.
OpenEvolve runs what the model writes with no sandbox, so use a machine that has nothing to lose.
"""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml
from chat_server import chat_server
from contest import Race, draw, running_best, standings
from matplotlib.figure import Figure
from study import Study, flags, table

import ulmus
from ulmus.core.model import likely_tokens
from ulmus.models import DEFAULT

# A folder and its settings. None of these scores depends on chance or on a clock.
TASKS = {
    "circles": "circle_packing/config_phase_1.yaml",
    "points": "alphaevolve_math_problems/minimizing_max_min_dist/2/config.yaml",
    "modules": "k_module_problem/config.yaml",
}
_ALONE = {"num_top_programs": 0, "num_diverse_programs": 0}  # the prompt shows only the parent
_SHORT = (  # in place of its own template, whose placeholders a small model copies
    "```python\n{current_program}\n```\n\n"
    "Write this whole program again, with the same functions, and change some values to improve it."
)
MODES = {
    "rewrite, short prompt": (False, _ALONE | {"template_dir": "."}),
    "rewrite, parent alone": (False, _ALONE),
    "rewrite": (False, {}),
    "diff, parent alone": (True, _ALONE),
    "diff": (True, {}),
}
PILOT_SEED, PILOT_CALLS = 1000, 6
MOST_CHILDREN = 10  # for each call, if a run also has `jitter`


def peer_settings(config: Path, mode: str, seed: int, address: str) -> dict[str, Any]:
    """The example's own, but for the model, and for one child at a time, which learns most from a call."""
    settings, (diffs, prompt) = yaml.safe_load(config.read_text()), MODES[mode]
    sampling = {key: value for key, value in settings["llm"].items() if key in ("temperature", "top_p")}
    room = 300 + 2 * likely_tokens(config.with_name("initial_program.py").read_text())
    model = {"models": [{"name": "local", "weight": 1}], "api_base": address, "api_key": "none"}
    return settings | {
        "llm": sampling | model | {"max_tokens": room, "timeout": 3600, "retries": 0},
        "prompt": settings["prompt"] | prompt,
        "evaluator": settings["evaluator"] | {"parallel_evaluations": 1},
        "evolution_trace": {"enabled": True, "include_code": True},
        "diff_based_evolution": diffs,
        "random_seed": seed,
    }


def peer(study: Study, address: str, task: str, mode: str, seed: int, calls: int, start: float) -> Race:
    config, out = study.arguments.examples / TASKS[task], study.folder / f"{task} {mode} {seed} {calls}"
    program, out = config.with_name("initial_program.py").resolve(), out.resolve()
    if not (out / "done").exists():
        out.mkdir(exist_ok=True)
        (out / "evolution_trace.jsonl").write_text("")
        (out / "config.yaml").write_text(yaml.safe_dump(peer_settings(config, mode, seed, address)))
        (out / "full_rewrite_user.txt").write_text(_SHORT)
        command = [study.arguments.peer.absolute(), program, program.with_name("evaluator.py")]
        ended = subprocess.run(
            [*command, "--config=config.yaml", "--output=.", f"--iterations={calls}"],
            cwd=out,
            env=os.environ | {"MPLBACKEND": "agg", "PYTHONDONTWRITEBYTECODE": "1"},
            check=False,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if ended.returncode and "iterations produced a candidate" not in ended.stdout:  # none did
            raise RuntimeError(f"OpenEvolve failed in {out}:\n{ended.stdout}{ended.stderr[-2000:]}")
        (out / "done").touch()
    seen, scores = {program.read_text().strip()}, {}
    for child in map(json.loads, (out / "evolution_trace.jsonl").read_text().splitlines()):
        metrics, code = child["child_metrics"], child["child_code"].strip()
        if code not in seen and "combined_score" in metrics and not isinstance(metrics.get("error"), str):
            scores[child["iteration"]] = metrics["combined_score"]
        seen.add(code)
    return Race(running_best(start, scores, calls), len(scores) / calls)


def best_modes(study: Study, address: str, starts: dict[str, float]) -> dict[str, str]:
    """For each task, the mode with the best score, and of equals the one with the most valid children."""

    def pilot(pair: tuple[str, str]) -> Race:
        return peer(study, address, *pair, PILOT_SEED, PILOT_CALLS, starts[pair[0]])

    pairs = [(task, mode) for task in starts for mode in MODES]
    with ThreadPoolExecutor(len(pairs)) as pool:
        ranks = {
            pair: (race.best[-1], race.valid)
            for pair, race in zip(pairs, pool.map(pilot, pairs), strict=True)
        }
    table(
        ["Pilot", "Mode", "Best", "Valid"],
        ([*pair, f"{b:.3f}", f"{v:.0%}"] for pair, (b, v) in ranks.items()),
    )
    return {task: max(MODES, key=lambda mode, task=task: ranks[task, mode]) for task in starts}


def ours(study: Study, task: str, label: str, seed: int, **settings: Any) -> ulmus.Result:
    config, out = study.arguments.examples / TASKS[task], study.folder / f"{task} {label} {seed}"
    return ulmus.evolve(config.parent, config=config, seed=seed, out=out, progress=False, **settings)


def race(run: ulmus.Result, calls: int) -> tuple[Race, list[int]]:
    """And how many children there were after each call."""
    _, *children = run.individuals()
    called = [number for number, child in enumerate(children, 1) if child.model][:calls]
    counts = [0, *called, *[len(children)] * (calls - len(called))]
    best = [progress.best for progress in run.history()]
    valid = sum(children[number - 1].ok for number in called) / len(called)
    return Race([best[count] for count in counts], valid), counts


def our_side(study: Study, task: str, seed: int) -> dict[str, Race]:
    """The control gets as many children as the run that has both operators."""
    calls, model = study.arguments.budget, study.arguments.model
    races = {"Ulmus": race(ours(study, task, "model", seed, model=model, budget=calls), calls)[0]}
    both, budget = {"model": model, "operator": ["span", "jitter"]}, calls
    try:
        while True:
            run = ours(study, task, "both", seed, budget=budget, **both)
            lacking = calls - sum(bool(child.model) for child in run.individuals())
            if lacking <= 0 or run.progress.evaluated >= MOST_CHILDREN * calls:
                break
            budget = min(run.progress.evaluated + max(2 * lacking, calls), MOST_CHILDREN * calls)
    except ulmus.UlmusError as error:
        print(f"{task}: {error}")
        return races
    races["Ulmus, with `jitter`"], counts = race(run, calls)
    control = ours(study, task, "control", seed, operator="jitter", budget=counts[-1])
    best = [progress.best for progress in control.history()]
    valid = control.progress.valid / control.progress.evaluated
    return races | {"`jitter` alone (control)": Race([best[count] for count in counts], valid)}


def main() -> None:
    parser = flags(__doc__, budget=30, seeds=5)
    parser.add_argument("examples", type=Path, help="the folder of that name in a clone of OpenEvolve")
    parser.add_argument("--peer", type=Path, default=Path(".venv/openevolve/bin/openevolve-run"))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.set_defaults(model=DEFAULT)
    study = Study("contest-openevolve", arguments := parser.parse_args())
    seeds, calls = range(arguments.seeds), arguments.budget
    starts = {
        task: ours(study, task, "seed", 0, model=arguments.model, budget=0).best.fitness
        for task in arguments.tasks
    }
    with chat_server(arguments.model) as address, ThreadPoolExecutor(len(starts) * len(seeds)) as pool:
        modes = best_modes(study, address, starts)
        theirs = {
            task: [pool.submit(peer, study, address, task, modes[task], seed, calls, start) for seed in seeds]
            for task, start in starts.items()
        }
    figure = Figure(figsize=(3.6 * len(starts), 3.4), layout="constrained")
    for task, axes in zip(starts, figure.subplots(1, len(starts), squeeze=False)[0], strict=True):
        sides = [our_side(study, task, seed) for seed in seeds]
        races = {"OpenEvolve": [future.result() for future in theirs[task]]}
        races |= {name: [side[name] for side in sides] for name in sides[0]}
        print(f"\n{task}: the seed scores {starts[task]:.3f}, and OpenEvolve's mode is {modes[task]}")
        standings(races)
        draw(axes, task, {name.replace("`", ""): runs for name, runs in races.items()})
    figure.axes[0].legend(loc="upper left", fontsize=8)
    study.save(figure, "contest")


if __name__ == "__main__":
    main()
