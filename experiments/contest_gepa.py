"""Ulmus beside GEPA on a task of the instruction-induction set, with one model and the same number of calls.

Both start from one prompt, have the same examples, and are scored by the log-probability of the answer. A
call is a request to write a prompt, or to score one example. The figures are those of the held-out examples,
for the prompt that a tool would return if it stopped there. A pilot, on a seed that the contest does not
use, finds the prompt for reflection with which the model does best for GEPA.
"""

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import gepa
from contest import Race, draw, standings
from matplotlib.figure import Figure
from study import Study, flags, table

import ulmus
from ulmus.core.model import Request
from ulmus.domains import Prompts
from ulmus.domains.prompts.setup import set_up
from ulmus.models import DEFAULT, load_model
from ulmus.models.spec import ModelSpec

MODES = {
    "its own": None,
    "short": "Instruction: <curr_param>\n\nExamples:\n<side_info>\nWrite a better, one-sentence instruction.",
}
OURS = {
    "Ulmus": {},
    "Ulmus, rewording alone": {"operator": ["induce", "rephrase", "polite", "forceful", "reflect"]},
    "`random` (control)": {"operator": "random"},
}
PILOT_SEED = 1000
Example = Mapping[str, str]
Leads = list[tuple[int, str]]  # each prompt that took the lead, after the calls that had been made by then


class Scorer:
    """The domain's own score, as GEPA's adapter."""

    propose_new_texts = None

    def __init__(self, task: Prompts, model: str) -> None:
        self.setup, self.engine, self.calls = set_up(task), load_model(ModelSpec(name=model)), 0
        self.held_out = functools.cache(lambda prompt: fmean(self.scores(prompt, self.setup.split.held_out)))

    def scores(self, prompt: str, examples: Sequence[Example]) -> list[float]:
        texts = [self.setup.template.fill({**row, "instruction": prompt.strip()}) for row in examples]
        requests = [
            Request(text.rstrip(" "), continuation=f" {row['output']}")
            for text, row in zip(texts, examples, strict=True)
        ]
        return [reply.logprob / reply.tokens for reply in self.engine.generate(requests)]

    def evaluate(self, batch: list[Example], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        self.calls += len(batch)
        return gepa.EvaluationBatch(batch, self.scores(candidate["instruction"], batch), batch)

    def make_reflective_dataset(self, candidate: object, batch: Any, components: object) -> dict[str, Any]:
        return {
            "instruction": [{"Input": row["input"], "Right output": row["output"]} for row in batch.outputs]
        }


def peer(study: Study, scorer: Scorer, mode: str, seed: int, calls: int) -> tuple[Leads, float, float]:
    """With the share of its prompts that were new, and the score by which it chose the last."""
    if (saved := study.folder / f"gepa {mode} {seed} {calls}.json").exists():
        return json.loads(saved.read_text())
    split, rng, written, admitted, scorer.calls = scorer.setup.split, Random(seed), [], [], 0

    def reflect(prompt: str) -> str:
        scorer.calls += 1
        request = Request(
            prompt, chat=True, max_tokens=256, temperature=0.8, top_p=0.95, seed=rng.getrandbits(63)
        )
        return scorer.engine.generate([request])[0].text

    watcher = SimpleNamespace(
        on_proposal_end=lambda event: written.append(event["new_instructions"]["instruction"].strip()),
        on_valset_evaluated=lambda event: admitted.append(
            (scorer.calls, event["candidate"]["instruction"], event["average_score"])
        ),
    )
    gepa.optimize(
        scorer.setup.start,
        list(split.shown),
        list(split.scored),
        scorer,
        reflection_lm=reflect,
        reflection_prompt_template=MODES[mode],
        skip_perfect_score=False,
        cache_evaluation=True,
        stop_callbacks=lambda state: scorer.calls >= calls,
        logger=SimpleNamespace(log=lambda message: None),
        callbacks=[watcher],
        seed=seed,
    )
    admitted = [one for one in admitted if one[0] <= calls]
    new = set(written) - {"", scorer.setup.start["instruction"]}
    result = leads(admitted), len(new) / len(written), max(score for *_, score in admitted)
    saved.write_text(json.dumps(result))
    return result


def ours(study: Study, task: Prompts, name: str, seed: int) -> tuple[Leads, float]:
    calls, model, out = study.arguments.budget, study.arguments.model, study.folder / f"{name} {seed}"
    budget = calls // task.sample
    while True:
        run = ulmus.evolve(
            task, budget=budget, judge=model, model=model, seed=seed, out=out, progress=False, **OURS[name]
        )
        spent, made = 0, []
        for one in run.individuals():
            spent += bool(one.model) + task.sample * one.ok
            made.append((spent, one))
        if spent >= calls:
            break
        budget = run.progress.evaluated + 1 + (calls - spent) // task.sample
    made = [(spent, one) for spent, one in made if spent <= calls]
    scored = [(spent, one.genome, one.fitness) for spent, one in made if one.ok]
    return leads(scored), (len(scored) - 1) / (len(made) - 1)


def leads(scored: Sequence[tuple[int, str, float]]) -> Leads:
    found, top = [], -float("inf")
    for calls, prompt, score in scored:
        if score > top:
            found, top = [*found, (calls * bool(found), prompt)], score
    return found


def main() -> None:
    parser = flags(__doc__, budget=1000, seeds=5)
    parser.add_argument("data", type=Path, help="the instruction-induction folder")
    parser.add_argument("--task", default="antonyms")
    parser.set_defaults(model=DEFAULT)
    arguments = parser.parse_args()
    study, calls = Study(f"contest-gepa-{arguments.task}", arguments), arguments.budget
    examples, test = (arguments.data / part / f"{arguments.task}.json" for part in ("induce", "execute"))
    task = Prompts(examples=examples, test_examples=test)
    scorer = Scorer(task, arguments.model)

    def race(found: Leads, valid: float, *_: float) -> Race:
        prompts = (
            max((one for one in found if one[0] <= call), key=lambda one: one[0])[1]
            for call in range(calls + 1)
        )
        return Race(list(map(scorer.held_out, prompts)), valid)

    pilots = {mode: peer(study, scorer, mode, PILOT_SEED, calls)[2] for mode in MODES}
    table(["GEPA's pilot", "Best"], ((mode, f"{score:.3f}") for mode, score in pilots.items()))
    mode, seeds = max(pilots, key=pilots.get), range(arguments.seeds)
    races = {"GEPA": [race(*peer(study, scorer, mode, seed, calls)) for seed in seeds]}
    races |= {name: [race(*ours(study, task, name, seed)) for seed in seeds] for name in OURS}
    print(f"\nThe start scores {races['GEPA'][0].best[0]:.3f}, and GEPA's mode is {mode}")
    standings(races)
    figure = Figure(figsize=(5, 3.4), layout="constrained")
    draw(
        axes := figure.subplots(),
        arguments.task,
        {name.replace("`", ""): runs for name, runs in races.items()},
    )
    axes.legend(loc="lower right", fontsize=8)
    study.save(figure, "contest")


if __name__ == "__main__":
    main()
