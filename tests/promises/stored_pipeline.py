"""A stored run of `optimize`, which came with format 2. `python -m tests.promises.stored_pipeline` packs it.

Once that pack is released, it is never made again, and the call below is not changed.
"""

import contextlib
import json
import tarfile
import tempfile
from pathlib import Path

import ulmus
from tests.promises.stored import HERE, reading

PACK = HERE / "pipeline-2.tar.xz"
EXAMPLES = [{"input": f"{number}", "answer": f"{number % 3}"} for number in range(40)]


def follower(text):
    return str(int(text.split()[-1]) % min(3, 1 + len(text) // 40))


def writer(text, seed):
    return f"Idea: more words\n```\nThink of the number {seed % 1000} for a while first.\n```"


def pipeline(prompts, example):
    return prompts["second"].ask(prompts["first"].ask(example["input"]))


def run(more=0):
    seed = {"first": "Divide.", "second": "Keep the rest."}
    settings = {"model": writer, "task_model": follower, "budget": 5 + more, "progress": False}
    return ulmus.optimize(seed, EXAMPLES, pipeline, **settings)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("pipeline.json").write_text(json.dumps([str(folder := run().folder), reading(folder)]))
        with tarfile.open(PACK, "w:xz") as tar:
            for path in sorted(path for path in Path().rglob("*") if path.is_file()):
                assert scratch.encode() not in path.read_bytes(), path
                tar.add(path)
