"""A stand-in for the services behind `claude` and `codex`, and made-up logins to it."""

import base64
import json
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CLAUDE_TOKEN = "sk-ant-oat01-made-up"


def _jwt(**claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "made up"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


_ACCOUNT = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "made-up", "chatgpt_user_id": "made-up"}
CODEX_TOKEN = _jwt(exp=2**32, email="user@example.com", **{"https://api.openai.com/auth": _ACCOUNT})


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def log_in(home):
    claude = {
        "accessToken": CLAUDE_TOKEN,
        "expiresAt": 2**32 * 1000,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max",
    }
    write(home / ".claude/.credentials.json", {"claudeAiOauth": claude})
    tokens = {"id_token": CODEX_TOKEN, "access_token": CODEX_TOKEN, "refresh_token": "made-up"}
    codex = {"auth_mode": "chatgpt", "tokens": tokens | {"account_id": "made-up"}}
    write(home / ".codex/auth.json", codex | {"last_refresh": datetime.now(UTC).isoformat()})


@dataclass
class Says:
    """A streamed reply, of 1,000 prompt tokens of which 600 were cached, and 50 of its own."""

    text: str = "Hello."
    end: str = "stop"  # or length, refused, broken, overloaded or silent
    tool: tuple | None = None  # a name and its arguments
    pause: float = 0.0  # seconds before each character


@dataclass
class Fails:
    status: int
    error: dict
    headers: dict = field(default_factory=dict)


@dataclass
class Call:
    path: str
    headers: dict
    body: dict


class StandIn(ThreadingHTTPServer):
    """`answer` gives `Says` or `Fails` for a request's body, or None to hang up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.answer = lambda body: Says()
        self.calls, self.others = [], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A program that is killed hangs up."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.others.append(self.path)
        self._json(404, {})

    do_CONNECT = do_GET  # it is also the programs' proxy, and lets nothing through

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        route = self.path.partition("?")[0].rpartition("/")[2]
        if route == "token":
            return self._json(200, {"access_token": CODEX_TOKEN, "refresh_token": "renewed"})
        if route not in ("messages", "responses"):
            return self.do_GET()
        body = json.loads(raw)
        self.server.calls.append(Call(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        if (reply := self.server.answer(body)) is None:
            return None
        if isinstance(reply, Fails):
            return self._json(reply.status, {"type": "error", "error": reply.error}, **reply.headers)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in (_messages if route == "messages" else _responses)(reply, body["model"]):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        if reply.end == "silent":
            self.rfile.read(1)
        return None

    def _json(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def _pieces(reply):
    for piece in reply.text if reply.pause else filter(None, [reply.text]):
        time.sleep(reply.pause)
        yield piece


def _messages(reply, model):
    usage = {"input_tokens": 300, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 100}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 1}}}
    block = {"type": "text", "text": ""} if reply.text else {"type": "thinking", "thinking": ""}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    if not reply.text:
        yield {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "thinking_delta", "thinking": "Hm"},
        }
    for piece in _pieces(reply):
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
    if reply.end == "overloaded":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    if reply.end in ("broken", "overloaded", "silent"):
        return
    yield {"type": "content_block_stop", "index": 0}
    reason = {"stop": "end_turn", "length": "max_tokens", "refused": "refusal"}[reply.end]
    if reply.tool:
        reason, block = "tool_use", {"type": "tool_use", "id": "toolu_1", "name": reply.tool[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.tool[1])}
        yield {"type": "content_block_start", "index": 1, "content_block": block}
        yield {"type": "content_block_delta", "index": 1, "delta": delta}
        yield {"type": "content_block_stop", "index": 1}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 50}}
    yield {"type": "message_stop"}


def _responses(reply, model):
    usage = {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 100},
        "output_tokens": 50,
        "output_tokens_details": {"reasoning_tokens": 20},
        "total_tokens": 1050,
    }
    response = {"id": "resp_1", "model": model, "usage": usage}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
    yield {"type": "response.created", "response": {"id": "resp_1"}}
    yield {"type": "response.output_item.added", "item": item}
    for piece in _pieces(reply):
        yield {"type": "response.output_text.delta", "delta": piece}
    if reply.end == "overloaded":
        yield {"type": "response.failed", "response": {"error": {"code": "server_is_overloaded"}}}
    if reply.end in ("broken", "overloaded", "silent"):
        return
    content = [{"type": "output_text", "text": reply.text}]
    yield {"type": "response.output_item.done", "item": item | {"content": content}}
    if reply.tool:  # announced some time before the reply ends, as when its arguments are streamed
        name, given = reply.tool
        call = {"type": "function_call", "arguments": json.dumps(given)}
        call = {"type": "custom_tool_call", "input": given} if isinstance(given, str) else call
        yield {"type": "response.output_item.done", "item": call | {"name": name, "call_id": "call_1"}}
        time.sleep(0.3)
    if reply.end == "stop":
        yield {"type": "response.completed", "response": response}
    else:
        details = {"reason": "max_output_tokens" if reply.end == "length" else "content_filter"}
        yield {"type": "response.incomplete", "response": response | {"incomplete_details": details}}
