"""Ollama's own protocol. Unlike its OpenAI-compatible one, it can set the context and keep prompts whole."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from ulmus.core.errors import UlmusError, UsageError, Warn
from ulmus.core.model import FRAMING, Request
from ulmus.models.hosted import chat_completions
from ulmus.models.hosted.api import Answer, Api
from ulmus.models.hosted.faults import Declined, Fault, Kind
from ulmus.models.hosted.keys import find_key
from ulmus.models.hosted.model import HostedModel
from ulmus.models.hosted.prices import given_price
from ulmus.models.hosted.transport import Json, Transport, reading, reported
from ulmus.models.hosted.usage import count
from ulmus.models.spec import ModelSpec

_PORT = 11434
_CONCURRENCY = 2  # by default it serves one request at a time, and those that wait hear nothing
_CONTEXT_STEP = 8192  # tokens. Each change of the context loads the model again
_SMALLEST_CONTEXT = 4096
_NO_MEMORY = re.compile(
    r"requires more system memory|out of memory|(unable|failed) to allocate", re.IGNORECASE
)


def load(spec: ModelSpec, warn: Warn) -> HostedModel:
    address = re.sub(r"/(v1|api(/chat|/generate)?)$", "", spec.api_base or _host())
    key = find_key(spec, ["OLLAMA_API_KEY"], address, needed=False)
    transport = Transport(address, {"Authorization": f"Bearer {key.value}"} if key.value else {})
    name = spec.name.partition(":")[2]
    api = OllamaApi(transport, name, spec.reasoning_effort, lambda news: warn(f"{spec.name} {news}."))
    limited = spec.model_copy(update={"concurrency": spec.concurrency or _CONCURRENCY})
    return HostedModel(limited, api, key, given_price((0, 0)), warn)


def _host() -> str:
    """The address in OLLAMA_HOST, which may leave out any part, as Ollama's own client reads it."""
    given = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'").rstrip("/")
    given = "https://ollama.com" if given == "ollama.com" else given
    has_scheme = "://" in given
    bracketed = f"[{given}]" if re.fullmatch(r"[\da-f]*:[\da-f]*:[\da-f:]*", given) else given
    try:
        parts = urlsplit(given if has_scheme else f"http://{bracketed}")
        port = parts.port or (None if has_scheme else _PORT)
        if parts.scheme not in ("http", "https"):
            raise ValueError(parts.scheme)
    except ValueError:
        raise UsageError("OLLAMA_HOST should be an address such as 127.0.0.1:11434. Set it again.") from None
    # The server reads the same variable, and to it 0.0.0.0 means all of its addresses.
    host = {None: "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(parts.hostname, parts.hostname or "")
    place = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    return f"{parts.scheme}://{place}{parts.path}"


class OllamaApi(Api):
    """The context grows to hold the largest request so far. Ollama keeps it within the model's own."""

    completes = True

    def __init__(
        self, transport: Transport, model: str, effort: str | None, warn: Callable[[str], None]
    ) -> None:
        self.address, self._transport, self._model = transport.address, transport, model
        self._effort, self._warn = effort, warn
        self._context, self._largest = 0, 2**24
        self._lock = threading.Lock()

    def body(self, request: Request) -> Json:
        body = chat_completions.body(request, self._effort)
        if request.chat:
            body["messages"] = [{"role": one.role, "content": one.text} for one in body["messages"]]
        return body

    def send(self, body: Json, timeout: float) -> Answer:
        is_chat = "messages" in body
        text = "".join(one["content"] for one in body["messages"]) if is_chat else body["prompt"]
        size = len(text.encode(errors="replace"))
        context = self._context_for(size // 2 + body["max_tokens"])  # few texts have more tokens than that
        options: Json = {one: body[one] for one in ("temperature", "top_p", "seed", "stop") if one in body}
        options["repeat_penalty"] = 1.0  # its default penalises the copying that an edit consists of
        sent = {
            "model": self._model,
            **({"messages": body["messages"]} if is_chat else {"prompt": text, "raw": True}),
            "options": {**options, "num_predict": body["max_tokens"], "num_ctx": context},
            "truncate": False,
            "shift": False,  # or a long reply would push the prompt out of the context
        }
        if effort := body.get("reasoning_effort"):
            sent["think"] = effort != "none" and {"minimal": "low", "xhigh": "high"}.get(effort, effort)
        route = "/api/chat" if is_chat else "/api/generate"
        try:
            with reading("Ollama's"):
                return read(self._transport.post(route, sent, timeout, join, lines=True))
        except Fault as fault:
            if fault.status == 404 and re.search(r"model .* not found", fault.message):
                raise UlmusError(
                    f"Ollama at {self.address} has no model {self._model!r}. "
                    f"Fetch it with `ollama pull {self._model}`, then run again."
                ) from None
            if _NO_MEMORY.search(fault.message):
                self._shrink(context, fault)
            elif fault.kind != Kind.TOO_LONG or self._context_for(size) <= context:
                raise
            raise Declined(fault.status, fault.message) from None

    def _context_for(self, tokens: int) -> int:
        with self._lock:
            self._context = max(self._context, -(-(tokens + FRAMING) // _CONTEXT_STEP) * _CONTEXT_STEP)
            return min(self._context, self._largest)

    def _shrink(self, context: int, fault: Fault) -> None:
        if context <= _SMALLEST_CONTEXT:
            raise UlmusError(
                f"Ollama has too little memory for {self._model} ({fault.message:.300}). "
                "Free some or name a smaller model, then run again."
            )
        with self._lock:
            if (smaller := max(_SMALLEST_CONTEXT, context // 2)) < self._largest:
                self._largest = smaller
                self._warn(f"has no memory for a context of {context:,} tokens, so it gets {smaller:,}")


def join(lines: Iterator[Json]) -> Json | None:
    """Reasoning comes in a field of its own, which is left out."""
    texts: list[str] = []
    for line in lines:
        if error := line.get("error"):
            raise reported(error, has_begun=bool(texts))
        texts.append((line["message"].get("content") if "message" in line else line.get("response")) or "")
        if line.get("done"):
            return {**line, "response": "".join(texts)}
    return None


def read(whole: Json) -> Answer:
    return Answer(
        whole["response"],
        "length" if whole.get("done_reason") == "length" else "stop",
        count(whole.get("prompt_eval_count")),
        count(whole.get("eval_count")),
        model=str(whole.get("model") or ""),
    )
