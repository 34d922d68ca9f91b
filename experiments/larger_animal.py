"""The runs behind Figures 5 and 6."""

from pathlib import Path

from study import Study, flags

import ulmus
from ulmus.domains import Prompts

CONDITIONS = {
    "the paper's mutations": {"operator": ["induce", "rephrase", "polite", "forceful"]},
    "the default": {},
    "random (control)": {"operator": "random"},
}


def start(description: str) -> tuple[Study, Prompts]:
    parser = flags(description, budget=64, paper=200 * 32)  # 200 generations, if each is a batch of 32
    parser.add_argument(
        "--data", type=Path, help="the instruction-induction folder; default: our own animals"
    )
    arguments = parser.parse_args()
    if arguments.data is None:
        return Study("larger-animal", arguments), Prompts()
    examples, test = (arguments.data / part / "larger_animal.json" for part in ("induce", "execute"))
    return Study("larger-animal-data", arguments), Prompts(examples=examples, test_examples=test)


def runs(study: Study, task: Prompts, condition: str) -> list[ulmus.Result]:
    return study.runs(condition, task, **CONDITIONS[condition])
