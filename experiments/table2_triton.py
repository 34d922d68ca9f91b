"""OpenELM's Table 2: the time to answer 4-Parity's prompts with transformers, our engine and Triton.

All three get the same prompts, sampling and stop words, after a warm-up. Their samples differ, so each
speed-up is by the tokens written a second. Triton is examples/triton_server.py, and so our engine again:
that column shows what serving costs. With --triton it is a server of your own, such as one on a GPU.
"""

import argparse
import contextlib
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from random import Random
from threading import Event

import torch
from study import table
from transformers import StoppingCriteriaList

from ulmus import Individual, UlmusError
from ulmus.bench.attempts import _write_again
from ulmus.bench.cases import PARITY
from ulmus.core.model import Request
from ulmus.core.operator import Brief
from ulmus.core.records import Status
from ulmus.models import load_model
from ulmus.models.embedded.hardware import detect
from ulmus.models.embedded.loading import load_checkpoint
from ulmus.models.spec import ModelSpec

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
BATCH = 32
SERVER = Path(__file__).parents[1] / "examples/triton_server.py"

Writer = Callable[[Sequence[Request]], int]  # answers the requests, and gives the number of tokens written


def prompts(samples: int, max_tokens: int) -> list[Request]:
    """Those of `ulmus bench parity`, with one to five bugs in turn."""
    asked = []
    for bug in PARITY:
        parent = Individual(id=0, genome=bug.before, status=Status.OK, fitness=0.0)
        asked.append(next(_write_again((parent,), Brief(instruction=bug.message), Random(0))))
    asked = [replace(one, stop=tuple(map(re.escape, one.ends)), max_tokens=max_tokens) for one in asked]
    return [replace(asked[n % len(asked)], seed=n) for n in range(samples)]


def in_batches(write: Writer) -> Writer:
    return lambda requests: sum(write(requests[at : at + BATCH]) for at in range(0, len(requests), BATCH))


def with_transformers(name: str) -> Writer:
    hardware = detect()
    network, words = load_checkpoint(name, hardware.device, lambda config: hardware.dtype)
    words.pad_token = words.pad_token or words.eos_token

    def write(requests: Sequence[Request]) -> int:
        texts, first = [request.text for request in requests], requests[0]
        inputs = words(texts, padding=True, padding_side="left", return_tensors="pt").to(network.device)
        start = inputs["input_ids"].shape[1]

        def has_stopped(tokens: torch.Tensor, scores: object) -> torch.Tensor:
            """Its own stop_strings would match the `def` with which the prompt ends."""
            written = words.batch_decode(tokens[:, start:])
            return torch.tensor([any(end in text for end in first.ends) for text in written]).to(
                tokens.device
            )

        torch.manual_seed(first.seed)
        output = network.generate(
            **inputs,
            do_sample=True,
            temperature=first.temperature,
            top_p=first.top_p,
            top_k=0,
            max_new_tokens=first.max_tokens,
            stopping_criteria=StoppingCriteriaList([has_stopped]),
            pad_token_id=words.pad_token_id,
        )
        return int((output[:, start:] != words.pad_token_id).sum())

    return in_batches(write)


def with_the_engine(name: str) -> Writer:
    engine = load_model(ModelSpec(name=f"hf:{name}"))
    return in_batches(lambda requests: sum(reply.tokens for reply in engine.generate(requests, Event())))


def with_triton(spec: str) -> Writer:
    model = load_model(ModelSpec(name=spec))

    def write(requests: Sequence[Request]) -> int:
        with ThreadPoolExecutor(2 * BATCH) as pool:  # as in a run, a batch waits while another is written
            return sum(pool.map(lambda request: model.generate([request], Event())[0].tokens, requests))

    return write


@contextlib.contextmanager
def example_server(name: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, SERVER, "--model", name, "--port", str(port)]
    with (
        tempfile.NamedTemporaryFile() as file,
        subprocess.Popen(command, stdout=file, stderr=file) as server,
    ):
        try:
            while "as triton:ulmus@" not in Path(file.name).read_text():
                if server.poll() is not None:
                    sys.exit(Path(file.name).read_text()[-2000:])
                time.sleep(0.2)
            yield f"triton:ulmus@127.0.0.1:{port}"
        finally:
            server.terminate()


def timed(label: str, write: Writer, requests: Sequence[Request]) -> tuple[float, int]:
    write([replace(requests[0], prompt="Warm up. " * 40, max_tokens=8)] * 2)
    started = time.perf_counter()
    tokens = write(requests)
    seconds = time.perf_counter() - started
    print(f"{label}: {tokens:,} tokens in {seconds:.1f} s", file=sys.stderr)
    return seconds, tokens


def row(name: str, triton: str | None, requests: Sequence[Request]) -> list[str]:
    results = [
        timed(f"{name}, transformers", with_transformers(name), requests),
        timed(f"{name}, our engine", with_the_engine(name), requests),
    ]
    with contextlib.nullcontext(triton) if triton else example_server(name) as spec:
        results.append(timed(f"{name}, Triton", with_triton(spec), requests))
    rates = [tokens / seconds for seconds, tokens in results]
    cells = [f"{seconds:.1f} s, {tokens / seconds:,.0f} tokens/s" for seconds, tokens in results]
    return [name.rpartition("/")[2], *cells, *(f"{rate / rates[0]:.1f}×" for rate in rates[1:])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", action="append", help="one row each; default: SmolLM2 135M and 360M")
    parser.add_argument("--triton", action="append", metavar="NAME@ADDRESS", help="one for each --model")
    parser.add_argument("--samples", type=int, default=32)
    parser.add_argument("--max-tokens", type=int, default=96)
    arguments = parser.parse_args()
    names = [name.removeprefix("hf:") for name in arguments.model or MODELS]
    servers = [f"triton:{spec.removeprefix('triton:')}" for spec in arguments.triton or ()]
    if servers and len(servers) != len(names):
        parser.error("give --model for each --triton, naming the model that it serves")
    if min(arguments.samples, arguments.max_tokens) < 1:
        parser.error("--samples and --max-tokens are at least 1")
    requests = prompts(arguments.samples, arguments.max_tokens)
    try:
        rows = [row(name, servers[n] if servers else None, requests) for n, name in enumerate(names)]
    except UlmusError as error:
        sys.exit(str(error))
    table(["Model", "transformers", "Our engine", "Triton", "Engine's speed-up", "Triton's speed-up"], rows)
