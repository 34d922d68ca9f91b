"""The embedded engine beside transformers' generate(), on one batch, with 4 children of each parent.

Both get the same prompts and write the same number of tokens for each. The engine starts with an empty
cache, and obeys its forms and stop conditions. generate() is spared those, gets its prompts sorted by
length, and is credited with its best number type and the better of two batch sizes.
The engine runs before, between and after those two, and is credited with its median.
"""

import argparse
import statistics
import time
from random import Random
from typing import Any

import torch
from transformers import StoppingCriteriaList

from benchmarks.evolved import evolved
from ulmus import Individual
from ulmus.core.model import Reply, Request
from ulmus.core.records import MAX_GENOME
from ulmus.domains import sodarace
from ulmus.models import DEFAULT, load_model
from ulmus.models.embedded.hardware import detect
from ulmus.models.embedded.loading import load_checkpoint
from ulmus.models.spec import ModelSpec
from ulmus.operators.variation import Arm, Variation

# By operator: a label, how many parents, among how many first children of a run they are drawn, and a target.
# Rewrites get fewer and shorter parents only to keep generate() to a few minutes.
WORKLOADS = {"guided": ("the demo's prompts", 8, 320, 6), "complete": ("whole-function rewrites", 4, 40, 12)}


def requests(operator: str, parents: list[Individual]) -> list[Request]:
    variation = Variation(sodarace.Sodarace().task(), MAX_GENOME)
    rng = Random(0)
    return [
        variation.vary(Arm(operator, "model"), (parent,), rng).request for parent in parents for _ in range(4)
    ]


def timed(name: str, batch: list[Request]) -> tuple[Any, list[Reply], float]:
    """A new engine, its replies and their seconds."""
    engine = load_model(ModelSpec(name=f"hf:{name}"))
    engine.generate([Request("Warm up. " * 40, max_tokens=8)])
    started = time.perf_counter()
    return engine, engine.generate(batch), time.perf_counter() - started


def generate(network: torch.nn.Module, work: list[tuple[list[int], int]], batch: int) -> float:
    """Seconds to write, after each prompt, that many tokens."""
    started = time.perf_counter()
    for start in range(0, len(work), batch):
        prompts, counts = zip(*work[start : start + batch], strict=True)
        width = max(map(len, prompts))
        tokens = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts])
        mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
        ends = torch.tensor(counts, device=network.device) + width
        output = network.generate(
            tokens.to(network.device),
            attention_mask=mask.to(network.device),
            do_sample=True,
            max_new_tokens=max(counts),
            min_new_tokens=max(counts),
            stopping_criteria=StoppingCriteriaList([lambda ids, _, ends=ends: ids.shape[1] >= ends]),
        )
        assert output.shape[1] == width + max(counts)
    return time.perf_counter() - started


def best_baseline(name: str) -> torch.nn.Module:
    """The network in whichever number type is the fastest here on a short sample."""
    networks = {
        dtype: load_checkpoint(name, detect().device, lambda config, dtype=dtype: dtype)[0]
        for dtype in (torch.float32, torch.bfloat16, torch.float16)
    }
    probe = [(list(range(100, 200)), 6)] * 4
    seconds = {dtype: min(generate(one, probe, 4) for _ in range(2)) for dtype, one in networks.items()}
    print("generate() on a sample:", ", ".join(f"{dtype} {took:.1f} s" for dtype, took in seconds.items()))
    return networks[min(seconds, key=seconds.get)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT.removeprefix("hf:"))
    arguments = parser.parse_args()
    children = evolved()
    baseline = best_baseline(arguments.model)
    for operator, (label, count, first, target) in WORKLOADS.items():
        parents = Random(0).sample(children[:first], count)
        batch = requests(operator, parents)
        engine, replies, once = timed(arguments.model, batch)
        prompts = [engine.prepare(request)[1] for request in batch]
        work = sorted(zip(prompts, (reply.tokens for reply in replies), strict=True), key=lambda w: len(w[0]))
        times, theirs = [once], {}
        for size in (8, len(work)):
            theirs[size] = generate(baseline, work, size)
            times.append(timed(arguments.model, batch)[2])
        ours = statistics.median(times)
        sizes = ", ".join(f"{took:.1f} s in batches of {size}" for size, took in theirs.items())
        print(
            f"engine, {label} ({sum(map(len, prompts))} tokens read, {sum(n for _, n in work)} written): "
            f"{ours:.1f} s ({min(times):.1f} to {max(times):.1f}); "
            f"generate(): {sizes}; {min(theirs.values()) / ours:.1f}x (target {target}x)",
            flush=True,
        )


if __name__ == "__main__":
    main()
