"""The embedded model behind OpenAI's chat route on loopback, so that a peer gets the very same model."""

import contextlib
import json
import queue
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from transformers import AutoTokenizer

from ulmus.core.model import Reply, Request
from ulmus.core.seeding import stream
from ulmus.models import load_model
from ulmus.models.spec import ModelSpec


class Desk:
    """Answers together whatever came in while the last batch was being written."""

    def __init__(self, name: str) -> None:
        self._engine = load_model(ModelSpec(name=name))
        self._words = AutoTokenizer.from_pretrained(name.removeprefix("hf:"))
        self._waiting: queue.SimpleQueue[tuple[Request, Future[Reply]]] = queue.SimpleQueue()
        self._asked: Counter[tuple[int, str]] = Counter()
        threading.Thread(target=self._work, daemon=True).start()

    def ask(self, body: dict[str, Any]) -> Reply:
        text = self._words.apply_chat_template(body["messages"], tokenize=False, add_generation_prompt=True)
        sampling = {key: body[key] for key in ("max_tokens", "temperature", "top_p") if key in body}
        # OpenEvolve sends one seed all through a run, which would waste each prompt that it sends again.
        self._asked[asked := (body.get("seed", 0), text)] += 1
        seed = stream(asked[0], self._asked[asked], text).getrandbits(63)
        self._waiting.put((Request(text, seed=seed, **sampling), reply := Future()))
        return reply.result()

    def _work(self) -> None:
        while batch := [self._waiting.get() for _ in range(max(1, self._waiting.qsize()))]:
            requests, futures = zip(*batch, strict=True)
            for future, reply in zip(futures, self._engine.generate(requests), strict=True):
                future.set_result(reply)


@contextlib.contextmanager
def chat_server(name: str) -> Iterator[str]:
    """Gives its address."""
    desk = Desk(name)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            reply = desk.ask(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            message = {"role": "assistant", "content": reply.text}
            answer = {"choices": [{"index": 0, "message": message, "finish_reason": reply.finish}]}
            refused = reply.finish == "too_long"
            self.send_response(400 if refused else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"message": reply.text}} if refused else answer).encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
