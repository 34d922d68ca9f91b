"""The engine's side of `benchmarks.llamacpp`, in a process of its own for its memory and its start."""

import json
import re
import sys
import time
from dataclasses import replace
from pathlib import Path


def main() -> None:
    started, job = time.perf_counter(), json.load(sys.stdin)
    from ulmus.core.model import Request
    from ulmus.models import load_model
    from ulmus.models.spec import ModelSpec

    engine = load_model(ModelSpec(name=job["model"]))
    engine.generate([Request("Warm up.", max_tokens=1)])
    found = {"loading": time.perf_counter() - started}
    words = engine._vocabulary
    prompt = words.text(words.encode(job["text"])[: job["prompt"] + 1])  # its last token is not cached
    request = Request(prompt, max_tokens=1, temperature=2)

    def write(samples: int, new: int) -> float:
        """Tokens a second. The first is not counted: one pass gives it for all the samples."""
        requests = [replace(request, max_tokens=new + 1, seed=seed) for seed in range(samples)]
        started = time.perf_counter()
        return sum(reply.tokens - 1 for reply in engine.generate(requests)) / (time.perf_counter() - started)

    if job.get("bandwidth"):
        from bandwidth import share

        engine.generate([request])
        json.dump(
            share(engine.decoder.runner._usual.matrices, job["threads"], lambda: write(1, 24)), sys.stdout
        )
        return
    for samples in job["samples"]:
        engine.decoder.forget()
        started = time.perf_counter()
        [read] = engine.generate([request])
        found["reading"] = max(found.get("reading", 0), read.prompt_tokens / (time.perf_counter() - started))
        found[str(samples)] = write(samples, job["new"])
    found["memory"] = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
