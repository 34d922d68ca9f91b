"""Scoring a prompt over its examples, beside a plain transformers loop.

python -m benchmarks.prompt_scoring
"""

import statistics
import time

import torch
import transformers

import ulmus
from ulmus import models
from ulmus.domains.prompts.examples import larger_animal

EXAMPLES = larger_animal()
SCORED, ROUNDS = EXAMPLES[::5][:32], 5
SHORT = "Compare the two animals in the input, and write the name of the one that is larger."
DEMONSTRATIONS = "".join(f"\nInput: {row['input']}\nOutput: {row['output']}" for row in EXAMPLES[1::24])


@torch.no_grad()
def plain(network, tokenizer, pairs: list[tuple[str, str]]) -> list[float]:  # noqa: ANN001
    """One pass for each example, with logits only where they are needed."""
    means = []
    for prompt, answer in pairs:
        before, after = tokenizer.encode(prompt), tokenizer.encode(answer, add_special_tokens=False)
        logits = network(
            torch.tensor([before + after[:-1]]), logits_to_keep=len(after), use_cache=False
        ).logits
        means.append(logits[0].float().log_softmax(-1)[range(len(after)), after].mean().item())
    return means


def main() -> None:
    name, judge = models.DEFAULT.removeprefix("hf:"), ulmus.Judge()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network, rounded = (
        transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        for dtype in (torch.float32, torch.bfloat16)
    )
    for label, instruction in (("one sentence", SHORT), ("with 8 demonstrations", SHORT + DEMONSTRATIONS)):
        times, gap, rounded_gap = [], 0.0, 0.0
        for number in range(1 + ROUNDS):  # the first warms up, and each has a prefix that is in no cache
            pairs = [
                (
                    f"{number}. Instructions: {instruction}\nInput: {row['input']}\nOutput:",
                    f" {row['output']}",
                )
                for row in SCORED
            ]
            start = time.perf_counter()
            ours = judge.logprobs(pairs)
            middle = time.perf_counter()
            theirs = plain(network, tokenizer, pairs)
            end = time.perf_counter()
            rough = plain(rounded, tokenizer, pairs)
            times.append((middle - start, end - middle, time.perf_counter() - end))
            rounded_gap = max(rounded_gap, *(abs(a - b) for a, b in zip(rough, theirs, strict=True)))
            gap = max(gap, *(abs(a - b) for a, b in zip(ours, theirs, strict=True)))
        fast, slow, narrow = map(statistics.median, zip(*times[1:], strict=True))
        print(
            f"{label}, {len(tokenizer.encode(pairs[0][0]))} tokens: {fast:.3f} s against {slow:.3f} s, "
            f"{slow / fast:.1f}x; the log-probabilities differ by up to {gap:.1e}. "
            f"In bfloat16 it takes {narrow:.3f} s ({narrow / fast:.1f}x), and is off by {rounded_gap:.1e}"
        )


if __name__ == "__main__":
    main()
