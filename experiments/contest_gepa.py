"""Ulmus beside GEPA and beside a control that only adds examples, with the same models and calls.

A call is a request to either model: to write a prompt, or to take one step on one example. The figures are
the accuracy on 200 held-out examples of the prompts that a tool would return if it stopped there. Those
calls are not counted. A pilot on the first task, with a seed that the contest does not use, picks GEPA's
mode.
"""

import argparse
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import gepa
import numpy as np
from matplotlib.figure import Figure
from prompt_tasks import TASKS, Example, SharedModel, Task, accuracy, rollouts
from study import Study, flags, interval, margin, table

import ulmus
from ulmus.core.model import Request
from ulmus.pipelines.candidates import prompts_of

_ASKED = "Instruction: <curr_param>\n\nExamples:\n<side_info>\n"
TEMPLATES = {
    "its own": None,
    "short": _ASKED + "Write a better, one-sentence instruction.",
    "with examples": _ASKED + "Write a better, one-sentence instruction. Under it, write each example as a "
    "line `Input: ...` and a line `Output: ...` with the right answer. Write nothing else.",
}
TOOLS = "GEPA", "Ulmus", "Examples only"
VALIDATION = 20, 40  # examples
NOT_ZERO = 2**-20  # GEPA's merge raises if every ancestor's score is 0
PILOT_SEED = 1000
SHARES = 0, 0.25, 0.5, 0.75, 1  # of the calls, at which the held-out examples are scored

Leads = Sequence[tuple[int, Mapping[str, str]]]  # each candidate that took the lead, and the calls until then


class Adapter:
    """A task as GEPA takes it. Its writer sees each component's own input and output."""

    propose_new_texts = None

    def __init__(self, task: Task, model: SharedModel) -> None:
        self.task, self.model, self.calls = task, model, 0

    def evaluate(self, batch: list[Example], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        scores, traces = zip(*rollouts(self.task, candidate, batch, self.model), strict=True)
        self.calls += sum(map(len, traces))
        return gepa.EvaluationBatch(batch, [score + NOT_ZERO for score in scores], list(traces))

    def make_reflective_dataset(self, candidate: object, batch: Any, components: list[str]) -> dict[str, Any]:
        return {
            component: [
                {
                    "Input": input,
                    "Output": said,
                    "Feedback": f"{'Right' if score >= 1 else 'Wrong'}. The final answer is: "
                    + example["output"],
                }
                for example, score, trace in zip(batch.outputs, batch.scores, batch.trajectories, strict=True)
                for name, input, said in trace
                if name == component
            ]
            for component in components
        }


@dataclass(frozen=True)
class Contest:
    study: Study
    writer: SharedModel
    follower: SharedModel

    def saved(self, name: str, work: Callable[[], Any]) -> Any:
        if not (path := self.study.folder / f"{name} {self.study.arguments.budget}.json").exists():
            path.write_text(json.dumps(work()))
        return json.loads(path.read_text())

    def curve(self, name: str, task: Task, seed: int, run: Callable[[], Leads]) -> list[float]:
        """The held-out accuracy at each of the shares of the calls."""
        name, arguments = f"{task.name} {name} {seed}", self.study.arguments
        leads, held_out = self.saved(name, run), task.examples(arguments.data, seed)[2]
        chosen = [
            [task.seed, *(prompts for calls, prompts in leads if calls <= share * arguments.budget)][-1]
            for share in SHARES
        ]
        return self.saved(
            f"{name} held out", lambda: [accuracy(task, one, held_out, self.follower) for one in chosen]
        )

    def of_gepa(self, task: Task, mode: tuple[str, int], seed: int) -> list[float]:
        return self.curve(f"GEPA {mode[0]} {mode[1]}", task, seed, lambda: self._gepa(task, *mode, seed))

    def of_ulmus(self, task: Task, name: str, seed: int, **settings: Any) -> list[float]:
        return self.curve(name, task, seed, lambda: self._ulmus(task, name, seed, settings))

    def _gepa(self, task: Task, template: str, validation: int, seed: int) -> Leads:
        reflection, selection, _ = task.examples(self.study.arguments.data, seed)
        adapter, rng, leads, scores = Adapter(task, self.follower), Random(seed), [], []

        def reflect(prompt: str) -> str:
            adapter.calls += 1
            request = Request(
                prompt, chat=True, max_tokens=256, temperature=0.8, top_p=0.95, seed=rng.getrandbits(63)
            )
            return self.writer.generate([request])[0].text

        def note(event: Mapping[str, Any]) -> None:
            if event["average_score"] > max(scores, default=-1):
                leads.append((adapter.calls, event["candidate"]))
            scores.append(event["average_score"])

        gepa.optimize(
            dict(task.seed),
            reflection,
            selection[:validation],
            adapter,
            reflection_lm=reflect,
            reflection_prompt_template=TEMPLATES[template],
            use_merge=len(task.seed) > 1,
            cache_evaluation=True,
            stop_callbacks=lambda state: adapter.calls >= self.study.arguments.budget,
            logger=SimpleNamespace(log=lambda message: None),
            callbacks=[SimpleNamespace(on_valset_evaluated=note)],
            seed=seed,
        )
        return leads

    def _ulmus(self, task: Task, name: str, seed: int, settings: Mapping[str, Any]) -> Leads:
        reflection, selection, _ = task.examples(self.study.arguments.data, seed)
        result = ulmus.optimize(
            task.seed,
            reflection,
            task.run,
            selection_examples=selection,
            hold_out=0,
            model=self.writer,
            task_model={"name": self.follower, "max_tokens": 32},
            budget_calls=self.study.arguments.budget,
            seed=seed,
            out=self.study.folder / f"{task.name} {name} {seed}",
            progress=False,
            **settings,
        )
        return [(one.data["calls"], prompts_of(one)) for one in result.individuals() if one.confirmed]


def together(work: Callable[..., list[float]], cases: Sequence[tuple[Any, ...]]) -> list[list[float]]:
    """Run the cases at once, so that the models answer them in batches."""
    with ThreadPoolExecutor(len(cases)) as pool:
        return list(pool.map(lambda case: work(*case), cases))


def best_mode(contest: Contest, task: Task) -> tuple[str, int]:
    """The template with the best mean over the sizes, and its better size."""
    modes = list(itertools.product(TEMPLATES, VALIDATION))
    curves = together(contest.of_gepa, [(task, mode, PILOT_SEED) for mode in modes])
    scores = {mode: curve[-1] for mode, curve in zip(modes, curves, strict=True)}
    table(["GEPA's template", "Validation", "Held out"], ((*mode, score) for mode, score in scores.items()))
    template = max(TEMPLATES, key=lambda name: fmean(scores[name, size] for size in VALIDATION))
    return template, max(VALIDATION, key=lambda size: scores[template, size])


def report(study: Study, curves: Mapping[str, Mapping[str, Sequence[Sequence[float]]]]) -> None:
    calls = [round(share * study.arguments.budget) for share in SHARES]
    figure = Figure(figsize=(3.3 * len(curves), 3.2), layout="constrained")
    for axes, (task, tools) in zip(
        figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
    ):
        scores = {name: 100 * np.array(runs) for name, runs in tools.items()}
        table(
            [task, *(f"{count} calls" for count in calls[1:])],
            ([name, *(interval(list(at), 1) for at in runs.T[1:])] for name, runs in scores.items()),
        )
        for shift, (name, runs) in enumerate(scores.items(), -1):
            apart = np.array(calls) + shift * calls[-1] / 80
            axes.errorbar(
                apart, runs.mean(axis=0), margin(runs), marker="o", markersize=3, elinewidth=0.7, label=name
            )
        axes.set(xlabel="model calls", ylabel="held-out accuracy (%)", title=task, ylim=(0, 100))
    figure.axes[0].legend(loc="upper left", fontsize=8)
    study.save(figure, "contest")


def differences(curves: Mapping[str, Mapping[str, Sequence[Sequence[float]]]]) -> None:
    """Over all tasks and seeds. The runs of one seed have the same examples, so they are paired."""
    theirs, ours, control = (
        100 * np.array([run for tools in curves.values() for run in tools[name]]) for name in TOOLS
    )
    gaps = {
        "At half, less GEPA at the end": ours[:, SHARES.index(0.5)] - theirs[:, -1],
        "At the end, less GEPA": ours[:, -1] - theirs[:, -1],
        "At the end, less the control": ours[:, -1] - control[:, -1],
    }
    table(["Ulmus", "Points"], ((name, interval(list(gap), 1)) for name, gap in gaps.items()))


def arguments_given() -> argparse.Namespace:
    parser = flags(__doc__, budget=500, seeds=5)
    parser.add_argument("data", type=Path, help="the instruction-induction folder")
    parser.add_argument("--task-model", default="hf:HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.set_defaults(model="hf:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    return parser.parse_args()


def main() -> None:
    arguments = arguments_given()
    study, tasks, seeds = Study("contest-gepa", arguments), list(TASKS.values()), range(arguments.seeds)
    contest = Contest(study, SharedModel(arguments.model, 1.5), SharedModel(arguments.task_model, 0.02))
    mode = best_mode(contest, tasks[0])
    tools = {
        "GEPA": lambda task, seed: contest.of_gepa(task, mode, seed),
        "Ulmus": lambda task, seed: contest.of_ulmus(task, "Ulmus", seed),
        "Examples only": lambda task, seed: contest.of_ulmus(task, "control", seed, operator="examples"),
    }
    cases, curves = list(itertools.product(tasks, seeds)), {task.name: {} for task in tasks}
    for name in arguments.tools:
        for (task, _), curve in zip(cases, together(tools[name], cases), strict=True):
            curves[task.name].setdefault(name, []).append(curve)
    report(study, curves)
    if set(arguments.tools) == set(TOOLS):
        differences(curves)


if __name__ == "__main__":
    main()
