"""OpenAI's protocol, which most servers speak, and Cohere too at an endpoint of its own."""

import os
from typing import Any

import openai

from ulmus.core.errors import Warn
from ulmus.core.model import Request
from ulmus.models.hosted.api import REQUEST_TIMEOUT, Answer
from ulmus.models.hosted.faults import Fault, complaint
from ulmus.models.hosted.keys import find_key
from ulmus.models.hosted.model import HostedModel
from ulmus.models.hosted.prices import listed_price
from ulmus.models.spec import ModelSpec

# The maker's own address, the variables that give another, and those that hold the key.
_MAKERS = {
    "openai": ("https://api.openai.com/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",)),
    "cohere": ("https://api.cohere.ai/compatibility/v1", (), ("CO_API_KEY", "COHERE_API_KEY")),
}
_COUNTS = ("prompt_tokens", "completion_tokens")


def load_embedder(spec: ModelSpec, warn: Warn) -> HostedModel:
    return load(spec, warn, EmbeddingApi)


def load(spec: ModelSpec, warn: Warn, kind: "type[OpenAIApi] | None" = None) -> HostedModel:
    maker, _, name = spec.name.partition(":")
    own, addresses, variables = _MAKERS[maker]
    address = spec.api_base or next(filter(None, map(os.environ.get, addresses)), own).strip()
    key = find_key(spec, variables, address, needed=address == own)
    timeout = openai.Timeout(spec.request_timeout or REQUEST_TIMEOUT, connect=10)
    client = openai.OpenAI(api_key=key.sent, base_url=address, timeout=timeout, max_retries=0)
    api = (kind or OpenAIApi)(client, name, spec.reasoning_effort, completes=maker == "openai")
    return HostedModel(spec, api, key, None if spec.price else listed_price(name, address, maker), warn)


class OpenAIApi:
    def __init__(self, client: openai.OpenAI, model: str, effort: str | None, *, completes: bool) -> None:
        self.address = str(client.base_url.copy_with(userinfo=b"", query=None)).rstrip("/")
        self.completes = completes
        self._client, self._model, self._effort = client, model, effort

    def body(self, request: Request) -> dict[str, Any]:
        shared = {
            "model": self._model,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p if request.top_p < 1 else None,
            "seed": request.seed % 2**31,
        }
        if not request.chat:
            return {**shared, "prompt": request.text, "stop": list(request.ends) or None}
        messages = [{"role": "system", "content": request.preamble.strip()}] if request.preamble else []
        messages.append({"role": "user", "content": "".join([*request.background, request.prompt])})
        return {**shared, "messages": messages, "reasoning_effort": self._effort}

    def send(self, body: dict[str, Any], timeout: float) -> Answer:
        # Plain JSON, since compatible servers stray from the SDK's types, and checking those takes time.
        route = "/chat/completions" if "messages" in body else "/completions"
        try:
            return _read(self._client.post(route, body=body, cast_to=object))
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Fault(200, "its answer was not a completion") from None


class EmbeddingApi(OpenAIApi):
    def body(self, request: Request) -> dict[str, Any]:
        return {"input": request.prompt or " ", "max_tokens": 0}  # an empty input is rejected

    def send(self, body: dict[str, Any], timeout: float) -> Answer:
        sent = {"model": self._model, "input": body["input"], "encoding_format": "float"}
        try:
            response: Any = self._client.post("/embeddings", body=sent, cast_to=object)
            values = [float(value) for value in response["data"][0]["embedding"]]
            return Answer("", "stop", (response.get("usage") or {}).get("prompt_tokens"), 0, values=values)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Fault(200, "its answer was not an embedding") from None


def _read(response: Any) -> Answer:
    choice = (response.get("choices") or [{}])[0]
    if error := response.get("error") or choice.get("error"):  # OpenRouter reports failures with status 200
        code = error.get("code") if isinstance(error, dict) else None
        raise Fault(code if isinstance(code, int) else 502, complaint(error))
    message = choice["message"] if "message" in choice else {"content": choice["text"]}
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    usage = response.get("usage") or {}
    details = usage.get("prompt_tokens_details") or {}
    prompt, tokens = (None if usage.get(name) is None else max(0, int(usage[name])) for name in _COUNTS)
    if prompt is not None and tokens is not None:  # Gemini counts its reasoning in the total alone
        tokens = max(tokens, int(usage.get("total_tokens") or 0) - prompt)
    counts = (
        prompt,
        tokens,
        int(details.get("cached_tokens") or 0),
        int(details.get("cache_write_tokens") or 0),
    )
    finish = str(choice.get("finish_reason")).lower()
    if message.get("refusal") or finish == "content_filter":
        return Answer(
            f"the model refused: {message.get('refusal') or 'a filter stopped it'!s:.300}", "refused", *counts
        )
    return Answer(str(text), "length" if finish in ("length", "max_tokens") else "stop", *counts)
