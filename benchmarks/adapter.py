"""What an adapter costs the engine: one that a run has learnt, and a fine-tuned model, beside the plain one.

Each reads the same prompts with an empty cache, and writes the same number of tokens with no drafts.
"""

import argparse
import json
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random
from threading import Event

import numpy as np

from benchmarks.engine import requests
from benchmarks.evolved import evolved
from ulmus.core.model import Slot
from ulmus.models import DEFAULT, load_model
from ulmus.models.spec import ModelSpec
from ulmus.training.examples import Example
from ulmus.training.finetune import finetune
from ulmus.training.lessons import Lessons

_ROUNDS = 25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT)
    name = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        lessons = Lessons(name.removeprefix("hf:"), Path(scratch, "adapters"), 1e-3, 0)
        lessons.give(1, [[Example(np.arange(100, 120), 10)]], Event())
        (pairs := Path(scratch, "pairs.jsonl")).write_text(
            json.dumps({"prompt": "An elm", "completion": " grows."})
        )
        finetune(
            pairs, Path(scratch, "tuned"), {"model": name, "steps": 2}, lambda line: None, lambda *step: None
        )
        plain, tuned = (load_model(ModelSpec(name=one)) for one in (name, f"hf:{scratch}/tuned"))
        sides = {"plain": (plain, None), "learnt": (plain, lessons.adapter(1)), "fine-tuned": (tuned, None)}
    endless = {"form": (Slot(r"(?s).*\0{99}"),), "stop": (), "max_tokens": 24}
    batch = [replace(one, **endless) for one in requests("complete", Random(0).sample(evolved(40), 4))]
    seconds: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(1 + _ROUNDS):
        for side, (engine, adapter) in sides.items():
            engine.decoder.forget()
            started = time.perf_counter()
            replies = engine.generate(batch, adapter=adapter)
            seconds[side].append(time.perf_counter() - started)
            assert {reply.finish for reply in replies} == {"length"}
    for side in list(sides)[1:]:
        ratios = [ours / theirs - 1 for ours, theirs in zip(seconds[side], seconds["plain"], strict=True)][1:]
        print(
            f"adapter, {side}: {statistics.median(seconds[side][1:]):.2f} s; plain: "
            f"{statistics.median(seconds['plain'][1:]):.2f} s; {statistics.median(ratios):+.1%}, "
            f"from {min(ratios):+.1%} to {max(ratios):+.1%} (target under 10%)"
        )


if __name__ == "__main__":
    main()
