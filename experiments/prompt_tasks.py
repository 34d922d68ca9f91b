"""Three prompt tasks from the instruction-induction set, and two local models that many runs share."""

import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from ulmus.core.model import Model, Reply, Request
from ulmus.core.tables import Columns, read_rows
from ulmus.domains.prompts.metrics import same
from ulmus.models import load_model
from ulmus.models.spec import ModelSpec, Sampling
from ulmus.pipelines.prompt import request_for

HELD_OUT, REFLECTION, SELECTION = 200, 150, 150  # examples

Example = Mapping[str, str]


def one_step(prompts: Mapping[str, Any], example: Example) -> str:
    return prompts["instruction"].ask(example["input"])


def two_steps(prompts: Mapping[str, Any], example: Example) -> str:
    return prompts["label"].ask(prompts["summarise"].ask(example["input"]))


@dataclass(frozen=True)
class Task:
    name: str
    seed: Mapping[str, str]
    run: Callable[[Mapping[str, Any], Example], str]

    def examples(self, data: Path, seed: int) -> tuple[list[Example], list[Example], list[Example]]:
        """For reflection and for selection, which each seed draws anew, and those that are held out."""
        rows = read_rows(data / "induce" / f"{self.name}.json", Columns(("input", "output"), ""))
        rows = list({row["input"]: {"input": row["input"], "output": row["output"]} for row in rows}.values())
        Random(0).shuffle(rows)
        drawn = Random(seed).sample(rows[HELD_OUT:], REFLECTION + SELECTION)
        return drawn[:REFLECTION], drawn[REFLECTION:], rows[:HELD_OUT]


_PLAIN = {"instruction": "Write the output for the input."}
TASKS = {
    "antonyms": Task("antonyms", _PLAIN, one_step),
    "larger_animal": Task("larger_animal", _PLAIN, one_step),
    "sentiment": Task(
        "sentiment",
        {"summarise": "Summarise the input in a few words.", "label": "Label the input."},
        two_steps,
    ),
}


class SharedModel:
    """An embedded model that answers the requests of many threads in one batch, and none twice."""

    hosted, batch = False, 32

    def __init__(self, name: str, gathers_for: float) -> None:
        self._model: Model = load_model(ModelSpec(name=name))
        self.name, self.small, self.chats = name, self._model.small, self._model.chats
        self.overflow, self.dollars = self._model.overflow, self._model.dollars
        self._seconds, self._waiting = gathers_for, queue.Queue[Request]()
        self._replies: dict[Request, Future[Reply]] = {}
        threading.Thread(target=self._serve, daemon=True).start()

    def generate(self, requests: Sequence[Request], cancel: object = None) -> list[Reply]:
        for request in requests:
            if self._replies.setdefault(request, new := Future()) is new:
                self._waiting.put(request)
        return [self._replies[request].result() for request in requests]

    def _serve(self) -> None:
        while batch := [self._waiting.get()]:
            try:
                while len(batch) < 2 * self.batch:
                    batch.append(self._waiting.get(timeout=self._seconds))
            except queue.Empty:
                pass
            for request, reply in zip(batch, self._model.generate(batch, threading.Event()), strict=True):
                self._replies[request].set_result(reply)


@dataclass
class Step:
    """A prompt outside a run of Ulmus. It makes the same request as one inside, and notes the call."""

    name: str
    text: str
    model: SharedModel
    calls: list[tuple[str, str, str]]

    def ask(self, input: str) -> str:
        request = request_for(self.text, input, self.model, Sampling(max_tokens=32))
        said = self.model.generate([request])[0].text.strip()
        self.calls.append((self.name, input, said))
        return said


def rollouts(
    task: Task, prompts: Mapping[str, str], examples: Sequence[Example], model: SharedModel
) -> list[tuple[float, list[tuple[str, str, str]]]]:
    """The score on each example, with the name, input and output of each call."""

    def one(example: Example) -> tuple[float, list[tuple[str, str, str]]]:
        calls: list[tuple[str, str, str]] = []
        said = task.run({name: Step(name, text, model, calls) for name, text in prompts.items()}, example)
        return float(same(said, example["output"])), calls

    with ThreadPoolExecutor(64) as pool:
        return list(pool.map(one, examples))


def accuracy(
    task: Task, prompts: Mapping[str, str], examples: Sequence[Example], model: SharedModel
) -> float:
    return fmean(score for score, _ in rollouts(task, prompts, examples, model))
