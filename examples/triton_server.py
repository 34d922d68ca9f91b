"""Ulmus's own engine behind a real Triton server, on 127.0.0.1. It needs no GPU.

    make .venv/triton/.ready
    python examples/triton_server.py
    ulmus run sodarace --model triton:ulmus

PyTriton needs NumPy 1, so this file runs twice: here, with the engine, and in PyTriton's own Python, which
passes Triton's batches over a socket. The model has the tensors of Triton's vLLM back end.
"""

import argparse
import contextlib
import json
import os
import queue
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
from pathlib import Path
from typing import Any, TextIO

HOST = "127.0.0.1"
BATCH = 32
GATHERING = 20_000  # microseconds for which a request waits for others


def send(line: TextIO, message: Any) -> None:
    print(json.dumps(message), file=line, flush=True)


def connected(end: socket.socket) -> tuple[TextIO, TextIO]:
    with end:  # the files keep it open
        return end.makefile("r"), end.makefile("w")


def run_engine(arguments: argparse.Namespace) -> None:
    from ulmus import UlmusError
    from ulmus.models import DEFAULT, load_model
    from ulmus.models.spec import ModelSpec

    if not arguments.python.exists():
        sys.exit(f"There is no {arguments.python}. Run `make .venv/triton/.ready`, or give --python.")
    try:
        socket.create_server((HOST, arguments.port)).close()
    except (OSError, OverflowError) as error:
        sys.exit(f"Port {arguments.port} cannot be used ({error}). Give another with --port.")
    ours, theirs = socket.socketpair()
    with theirs:
        command = [arguments.python, __file__, "--port", arguments.port, "--engine", theirs.fileno()]
        triton = subprocess.Popen(list(map(str, command)), pass_fds=[theirs.fileno()], process_group=0)
    batches, replies = connected(ours)
    try:
        name = (arguments.model or DEFAULT).removeprefix("hf:")
        engine = load_model(ModelSpec(name=f"hf:{name}"))
        if batches.readline():  # Triton is up
            print(f"Serving {name} as triton:ulmus@{HOST}:{arguments.port}", flush=True)
        for batch in batches:
            send(replies, answer(engine, json.loads(batch)))
        sys.exit("Triton has stopped.")
    except UlmusError as error:
        sys.exit(str(error))
    finally:
        with contextlib.suppress(OSError):
            replies.close()
        batches.close()
        triton.wait()
        with contextlib.suppress(ProcessLookupError):  # what a Triton that failed has left behind
            os.killpg(triton.pid, signal.SIGKILL)


def answer(engine: Any, batch: list[tuple[str, dict[str, Any]]]) -> list[list[Any]]:
    from ulmus.core.model import Request

    requests = [
        Request(prompt, stop=tuple(map(re.escape, sampling.pop("stop"))), **sampling)
        for prompt, sampling in batch
    ]
    return [[one.text, one.finish, one.prompt_tokens, one.tokens] for one in engine.generate(requests)]


def read_sampling(text: bytes) -> dict[str, Any]:
    """With vLLM's defaults. What is malformed raises here, in Triton, and never reaches the engine."""
    given = json.loads(text)
    stop = given.get("stop") or []
    return {
        "stop": [stop] if isinstance(stop, str) else list(map(str, stop)),
        "max_tokens": max(1, int(given.get("max_tokens", 16))),
        "temperature": max(0.0, float(given.get("temperature", 1))),
        "top_p": min(1.0, max(1e-6, float(given.get("top_p", 1)))),
        "seed": abs(int(given.get("seed", 0))) % 2**63,
    }


def run_triton(port: int, engine: socket.socket) -> None:
    import numpy as np
    from pytriton.model_config import DynamicBatcher, ModelConfig, Tensor
    from pytriton.triton import Triton, TritonConfig

    replies, batches = connected(engine)
    answers: queue.SimpleQueue[str] = queue.SimpleQueue()
    turn = threading.Lock()
    outputs = {
        "text_output": bytes,
        "finish_reason": bytes,
        "num_input_tokens": np.uint32,
        "num_output_tokens": np.uint32,
    }

    def infer(requests: list[Any]) -> list[dict[str, Any]]:
        """A request has a row for each of its prompts."""
        rows = [
            (prompt.decode(errors="replace"), read_sampling(sampling))
            for one in requests
            for prompt, sampling in zip(one["text_input"].flat, one["sampling_parameters"].flat, strict=True)
        ]
        line = ""
        with turn, contextlib.suppress(ConnectionError):
            send(batches, rows)
            line = answers.get()
        if not line:
            raise ConnectionError("The engine is unavailable.")
        answered = iter(json.loads(line))
        return [tensors([next(answered) for _ in one["text_input"]]) for one in requests]

    def tensors(rows: list[list[Any]]) -> dict[str, Any]:
        return {
            name: np.array([[value.encode()] for value in column], object)
            if kind is bytes
            else np.array(column, kind)[:, None]
            for (name, kind), column in zip(outputs.items(), zip(*rows, strict=True), strict=True)
        }

    def listen() -> None:
        with contextlib.suppress(ConnectionError):
            for line in replies:  # until the engine ends, in whatever way
                answers.put(line)
        answers.put("")

    listener = threading.Thread(target=listen, daemon=True)
    # Triton's Python back end links to this Python's shared library.
    libraries = os.environ.get("LD_LIBRARY_PATH"), sysconfig.get_config_var("LIBDIR")
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, libraries))
    config = TritonConfig(
        grpc_address=HOST, grpc_port=port, allow_http=False, allow_metrics=False, exit_timeout_secs=10
    )
    with tempfile.TemporaryDirectory(prefix="triton-") as scratch:
        triton = Triton(config=config, workspace=Path(scratch, "w"))
        triton.bind(
            "ulmus",
            infer,
            inputs=[
                Tensor((1,), bytes, "text_input"),
                Tensor((1,), bytes, "sampling_parameters"),
                Tensor((1,), np.bool_, "exclude_input_in_output", optional=True),  # it always is
            ],
            outputs=[Tensor((1,), kind, name) for name, kind in outputs.items()],
            config=ModelConfig(max_batch_size=BATCH, batcher=DynamicBatcher(GATHERING)),
        )
        with triton, contextlib.suppress(ConnectionError):
            send(batches, "up")
            listener.start()
            while listener.is_alive() and triton.is_alive():
                listener.join(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", help="on the Hugging Face Hub, or a folder; default: the embedded one")
    parser.add_argument("--port", type=int, default=8001)
    python = Path(__file__).resolve().parents[1] / ".venv/triton/bin/python"
    parser.add_argument("--python", type=Path, default=python, help="one that has nvidia-pytriton")
    parser.add_argument("--engine", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.engine is not None:
        run_triton(arguments.port, socket.socket(fileno=arguments.engine))
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        run_engine(arguments)


if __name__ == "__main__":
    main()
