"""llama.cpp's side of `benchmarks.llamacpp`. It runs in the Python that has the native build.

It uses the library's C interface, with no server, tokenizer or sampler: each sample is fed random tokens.
"""

import json
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp as api
import numpy as np
from bandwidth import share


class Context:
    def __init__(self, model: Any, size: int, samples: int, job: dict[str, Any]) -> None:
        options = api.llama_context_default_params()
        options.n_ctx, options.n_seq_max, options.kv_unified = size, samples, job["shared"]
        options.n_threads = options.n_threads_batch = job["threads"]
        options.flash_attn_type = int(job["flash"])
        self.context, self.batch = api.llama_init_from_model(model, options), api.llama_batch_init(size, 0, 1)
        self.memory = api.llama_get_memory(self.context)

    def feed(self, entries: Sequence[tuple[int, int, int, bool]]) -> None:
        """Each entry is a token, its position, its sample, and whether its logits are wanted."""
        batch = self.batch
        batch.n_tokens = len(entries)
        for i, (token, position, sample, wanted) in enumerate(entries):
            batch.token[i], batch.pos[i], batch.logits[i] = token, position, wanted
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, sample
        assert api.llama_decode(self.context, batch) == 0
        api.llama_synchronize(self.context)

    def read(self, prompt: Sequence[int], *, all_logits: bool = False) -> None:
        api.llama_memory_clear(self.memory, False)
        self.feed([(token, i, 0, all_logits or i == len(prompt) - 1) for i, token in enumerate(prompt)])

    def write(self, start: int, samples: int, new: int) -> float:
        """Tokens a second, from that position on."""
        api.llama_memory_seq_rm(self.memory, -1, start, -1)
        tokens = np.random.default_rng(0).integers(100, 10_000, (new, samples)).tolist()
        started = time.perf_counter()
        for position, step in enumerate(tokens, start):
            self.feed([(token, position, sample, True) for sample, token in enumerate(step)])
        return samples * new / (time.perf_counter() - started)


def bandwidth(model: Any, job: dict[str, Any]) -> dict[str, float]:
    context = Context(model, job["prompt"] + 24, 1, job)
    context.read(range(100, 100 + job["prompt"]))
    return share(
        [np.memmap(job["gguf"], mode="r")], job["threads"], lambda: context.write(job["prompt"], 1, 24)
    )


def speeds(model: Any, job: dict[str, Any]) -> dict[str, float]:
    prompt, new, found = list(range(100, 100 + job["prompt"])), job["new"], {}
    for samples in job["samples"]:
        context = Context(
            model, len(prompt) * (1 if job["shared"] else samples) + samples * new, samples, job
        )
        context.read(prompt[:8])
        started = time.perf_counter()
        context.read(prompt)
        found["reading"] = max(found.get("reading", 0), len(prompt) / (time.perf_counter() - started))
        for sample in range(1, samples):
            api.llama_memory_seq_cp(context.memory, 0, sample, -1, -1)
        found[str(samples)] = context.write(len(prompt), samples, new)
        api.llama_free(context.context)
    return found | {
        "memory": 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    }


def save_logits(model: Any, job: dict[str, Any]) -> None:
    width, logits = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model)), []
    for text in job["texts"]:
        context = Context(model, len(text), 1, job)
        context.read(text, all_logits=True)
        logits.append(np.ctypeslib.as_array(api.llama_get_logits(context.context), (len(text), width)).copy())
        api.llama_free(context.context)
    np.save(job["logits"], np.concatenate(logits))


def main() -> None:
    job = json.load(sys.stdin)
    api.llama_backend_init()
    model = api.llama_model_load_from_file(job["gguf"].encode(), api.llama_model_default_params())
    work = save_logits if "texts" in job else bandwidth if "bandwidth" in job else speeds
    json.dump(work(model, job), sys.stdout)


if __name__ == "__main__":
    main()
