"""A stand-in for hosted models on loopback. Its answers have the shapes that each provider documents.

An answer is written in its plain form. A client that asks for a stream gets the same answer as events.
"""

import json
import re
import threading
import time
from collections.abc import Iterable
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
        messages = self.body.get("messages") or self.body.get("input", [])
        parts = [self.body.get("system") or "", *(m["content"] for m in messages if isinstance(m, dict))]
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


def response(*items, status="completed", cached=0, written=0, **fields):
    """Of the Responses API. A text stands for a message that holds it."""
    output = [said(item) if isinstance(item, str) else item for item in items]
    usage = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
        "output_tokens": 20,
        "output_tokens_details": {"reasoning_tokens": 5},
        "total_tokens": 120,
    }
    body = {"id": "resp_1", "object": "response", "created_at": 0, "model": "m", "status": status}
    return 200, {**body, "output": output, "usage": usage, "error": None, **fields}


def said(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"id": "msg_1", "type": "message", "role": "assistant", "content": content, **fields}


def in_kind(call, text):
    """The text as an answer in the protocol of the call."""
    route = call.path.rpartition("/")[2]
    return {"messages": message, "responses": response}.get(route, chat)(text)


def error(status, said="no", headers=None, **fields):
    return status, {"type": "error", "error": {"message": said, **fields}}, headers or {}


def nudge(call):
    """An edit that moves the value which the parent returns. It depends on the request alone."""
    parent = call.text.rpartition("Here is a program")[2]
    line, value = re.search(r"^.*return (-?[\d.]+).*$", parent, re.MULTILINE).group(0, 1)
    asked = {name: value for name, value in call.body.items() if not name.startswith("stream")}
    moved = line.replace(value, f"{float(value) + Random(str(asked)).gauss(0, 1):.4f}", 1)
    edit = f"<<<<<<< SEARCH\n{line}\n=======\n{moved}\n>>>>>>> REPLACE"
    return in_kind(call, edit)


def events(content):
    """A plain answer as its protocol streams it, or None if it is no protocol's."""
    if not isinstance(content, dict) or (content.get("error") and "output" not in content):
        return None
    if content.get("choices"):
        return list(_chat_events(content))
    if content.get("type") == "message":
        return list(_message_events(content))
    if content.get("object") == "response":
        return [{**event, "sequence_number": n} for n, event in enumerate(_response_events(content))]
    return None


def _pieces(text):
    size = max(7, len(text) // 8)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _chat_events(whole):
    head = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": whole.get("model", "m")}
    choice = dict(whole["choices"][0])
    if "text" in choice:
        parts, last = [{"text": piece} for piece in _pieces(choice.pop("text"))], {"text": ""}
    elif rest := dict(choice.pop("message", None) or {}):
        text = rest.pop("content") if isinstance(rest.get("content"), str) else ""
        parts, last = (
            [{"delta": rest}, *({"delta": {"content": one}} for one in _pieces(text))],
            {"delta": {}},
        )
    else:
        parts, last = [], {}
    yield from ({**head, "choices": [{"index": 0, **part, "finish_reason": None}]} for part in parts)
    yield {**head, "choices": [{**choice, **last}]}
    if "usage" in whole:
        yield {**head, "choices": [], "usage": whole["usage"]}
    yield "[DONE]"


def _message_events(whole):
    usage = whole["usage"]
    begun = {**whole, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": begun}
    yield {"type": "ping"}
    for index, block in enumerate(whole["content"]):
        kind = block["type"]
        yield {"type": "content_block_start", "index": index, "content_block": {**block, kind: ""}}
        for piece in _pieces(block.get(kind, "")):
            delta = {"type": f"{kind}_delta", kind: piece}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}


def _response_events(whole):
    begun = {**whole, "status": "in_progress", "output": [], "usage": None, "error": None}
    yield {"type": "response.created", "response": begun}
    for index, item in enumerate(whole["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": {**item, "content": []}}
        for place, part in enumerate(item.get("content", [])):
            at = {"item_id": item["id"], "output_index": index, "content_index": place}
            yield {"type": "response.content_part.added", **at, "part": {**part, "text": ""}}
            for piece in _pieces(part.get("text", "")):
                yield {"type": "response.output_text.delta", **at, "delta": piece, "logprobs": []}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


@dataclass
class Stream:
    """The content of an answer, step by step: events, raw bytes, pauses in seconds, and None to hang up."""

    steps: Iterable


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
        if status == 200 and body.get("stream") and (steps := events(content)):
            content = Stream([b"".join(map(_encoded, steps))])
        if isinstance(content, Stream):
            self._stream(status, content.steps, headers)
            return
        kind = "text/html" if isinstance(content, str) else "application/json"
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def _stream(self, status, steps, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "text/event-stream", **headers}.items():
            self.send_header(name, str(value))
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for step in steps:
            if step is None:
                self.close_connection = True
                return
            if isinstance(step, int | float):
                time.sleep(step)
            else:
                data = _encoded(step)
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


def _encoded(event):
    if isinstance(event, bytes):
        return event
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode(errors="backslashreplace")
