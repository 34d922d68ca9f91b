"""A stand-in for hosted models on loopback. Its answers have the shapes that each provider documents."""

import json
import re
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

KEY = "sk-made-up-for-this-test-0123456789"


@dataclass
class Call:
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def text(self):
        """All that the model would read, in order."""
        parts = [self.body.get("system") or "", *(m["content"] for m in self.body.get("messages", []))]
        parts = [part if isinstance(part, str) else "".join(p["text"] for p in part) for part in parts]
        return self.body.get("prompt") or "\n".join(parts)


def chat(text, finish="stop", cached=0, **message):
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": finish,
    }
    return 200, {"choices": [choice], "usage": {**usage, "prompt_tokens_details": {"cached_tokens": cached}}}


def completion(text, finish="stop"):
    return 200, {"choices": [{"index": 0, "text": text, "finish_reason": finish}]}


def message(*blocks, stop="end_turn", **usage):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": content}
    return 200, {**body, "stop_reason": stop, "usage": {"input_tokens": 100, "output_tokens": 20, **usage}}


def error(status, said="no", headers=None, **fields):
    return status, {"type": "error", "error": {"message": said, **fields}}, headers or {}


def nudge(call):
    """An edit that moves the value which the parent returns. It depends on the request alone."""
    parent = call.text.rpartition("Here is a program")[2]
    line, value = re.search(r"^.*return (-?[\d.]+).*$", parent, re.MULTILINE).group(0, 1)
    moved = line.replace(value, f"{float(value) + Random(str(call.body)).gauss(0, 1):.4f}", 1)
    edit = f"<<<<<<< SEARCH\n{line}\n=======\n{moved}\n>>>>>>> REPLACE"
    return message(edit) if call.path.endswith("/messages") else chat(edit)


class Service(ThreadingHTTPServer):
    """Gives the answers in `script` in turn, and then those of `usual`. An answer of None hangs up."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.calls, self.script, self.usual = [], [], nudge
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        pass  # the client was killed, or gave up

    def __exit__(self, *exception):
        self.shutdown()
        self.socket.close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = Call(self.path, {k.lower(): v for k, v in self.headers.items()}, body, time.monotonic())
        with self.server.lock:
            self.server.calls.append(call)
            answer = self.server.script.pop(0) if self.server.script else self.server.usual
        answer = answer(call) if callable(answer) else answer
        if answer is None:
            self.close_connection = True
            return
        status, content, headers = (*answer, {})[:3]
        kind = "text/html" if isinstance(content, str) else "application/json"
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
