"""The embedded engine beside llama.cpp at Q8_0, in a build for this machine's own processor.

Each side reads a prompt of 256 tokens, and then writes 48 tokens for 1, 4 and 32 samples that share it.
The engine samples, at a temperature at which nothing is copied. llama.cpp is spared sampling, and for each
figure is credited with the best of three set-ups. Each round starts a new process for each side.
Figures are medians over the rounds.
"""

import argparse
import json
import os
import pydoc_data.topics
import statistics
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tests.models.real_servers import write_gguf
from ulmus.domains.sodarace.programs import EXAMPLES, SEEDS
from ulmus.models import DEFAULT, load_model
from ulmus.models.embedded.loading import load_checkpoint
from ulmus.models.embedded.native.processor import DESCRIPTION
from ulmus.models.embedded.native.threads import Threads
from ulmus.models.embedded.pieces import Piece
from ulmus.models.spec import ModelSpec

PROMPT, NEW, SAMPLES = 256, 48, (1, 4, 32)
PROSE = pydoc_data.topics.topics["execmodel"]
TEXTS = "\n\n".join([*SEEDS, *EXAMPLES]), Path(textwrap.__file__).read_text()[3000:], PROSE
# With flash attention or not, and with one copy of the prompt's keys and values or one for each sample.
SET_UPS = [
    {"flash": flash, "shared": shared} for flash, shared in ((True, True), (False, True), (True, False))
]
MODELS = DEFAULT, DEFAULT.replace("135M", "1.7B")  # `write_gguf` knows only this family
HERE = Path(__file__).parent


def ask(python: str, script: str, job: dict[str, Any]) -> Any:
    done = subprocess.run([python, HERE / script], input=json.dumps(job), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return json.loads(done.stdout)


def accuracy(model: str, python: str, job: dict[str, Any]) -> None:
    """How far each side's next-token distribution is from that of transformers in float32."""
    network, words = load_checkpoint(model.removeprefix("hf:"), "cpu", lambda config: "float32")
    texts = [words.encode(text, verbose=False)[:512] for text in TEXTS]
    with torch.no_grad():
        true = torch.cat([network(torch.tensor([text])).logits[0] for text in texts]).double().log_softmax(-1)
    del network
    runner = load_model(ModelSpec(name=model)).decoder.runner
    ours = [logits for text in texts for logits in runner.predict([Piece(text, np.arange(len(text)))], False)]
    sides = {"Ulmus": np.stack(ours)}
    for flash in (False, True):
        file = f"{job['gguf']}.npy"
        ask(
            python,
            "llamacpp_inside.py",
            job | {"texts": texts, "logits": file, "flash": flash, "shared": True},
        )
        sides[f"llama.cpp {'with' if flash else 'without'} flash attention"] = np.load(file)
    for side, logits in sides.items():
        theirs = torch.from_numpy(logits).double().log_softmax(-1)
        variation = (theirs.exp() - true.exp()).abs().sum(-1).mean() / 2
        divergence = (true.exp() * (true - theirs)).sum(-1).mean()
        print(
            f"  from float32, over {len(true)} tokens, {side}: variation {variation:.4f}, KL {divergence:.5f}"
        )


def speed(python: str, job: dict[str, Any], rounds: int) -> None:
    ask(sys.executable, "llamacpp_ours.py", job | {"new": 1})  # so that the weights are packed
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(ask(sys.executable, "llamacpp_ours.py", job))
        tried = [ask(python, "llamacpp_inside.py", job | set_up) for set_up in SET_UPS]
        theirs.append({key: (min if key == "memory" else max)(one[key] for one in tried) for key in tried[0]})
    labels = {str(count): f"tokens a second, {count} at once" for count in SAMPLES}
    for key, label in (labels | {"reading": "tokens a second, reading", "memory": "peak MB"}).items():
        mine, other = (
            [one[key] / (1e6 if key == "memory" else 1) for one in side] for side in (ours, theirs)
        )
        ratios = [a / b for a, b in zip(mine, other, strict=True)]
        print(
            f"  {label}: {statistics.median(mine):.1f}; llama.cpp: {statistics.median(other):.1f}; "
            f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        )
    print(
        f"  from the first import to a first token: {statistics.median(one['loading'] for one in ours):.1f} s"
    )
    for side, program, script in (("Ulmus", sys.executable, "ours"), ("llama.cpp", python, "inside")):
        one = ask(program, f"llamacpp_{script}.py", job | SET_UPS[0] | {"bandwidth": True})
        print(
            f"  one sample of {side} reads at {one['share']:.0%} of {one['bandwidth'] / 1e9:.0f} GB/s",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="one that has llama-cpp-python, built from source")
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    for model in arguments.model or MODELS:
        print(f"{model}, on {Threads().count} threads and {DESCRIPTION}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            write_gguf(gguf := f"{folder}/model.gguf", 8192, model)
            job = {"model": model, "gguf": gguf, "threads": Threads().count, "text": PROSE}
            job |= {"prompt": PROMPT, "new": NEW, "samples": SAMPLES}
            speed(arguments.python, job, arguments.rounds)
            accuracy(model, arguments.python, job)


if __name__ == "__main__":
    main()
