"""Anthropic's Messages API."""

import os
from typing import Any

import anthropic

from ulmus.core.errors import Warn
from ulmus.core.model import Request
from ulmus.models.hosted.api import REQUEST_TIMEOUT, Answer
from ulmus.models.hosted.faults import Fault
from ulmus.models.hosted.keys import find_key
from ulmus.models.hosted.model import HostedModel
from ulmus.models.hosted.prices import listed_price
from ulmus.models.spec import ModelSpec

_ADDRESS = "https://api.anthropic.com"
_CACHED = {"cache_control": {"type": "ephemeral"}}


def load(spec: ModelSpec, warn: Warn) -> HostedModel:
    name = spec.name.partition(":")[2]
    address = (spec.api_base or os.environ.get("ANTHROPIC_BASE_URL") or _ADDRESS).strip().rstrip("/")
    address = address.removesuffix("/v1")  # the SDK adds it
    key = find_key(spec, ["ANTHROPIC_API_KEY"], address, needed=address == _ADDRESS)
    timeout = anthropic.Timeout(spec.request_timeout or REQUEST_TIMEOUT, connect=10)
    client = anthropic.Anthropic(api_key=key.sent, base_url=address, timeout=timeout, max_retries=0)
    api = AnthropicApi(client, name, spec.reasoning_effort)
    return HostedModel(spec, api, key, None if spec.price else listed_price(name, address, "anthropic"), warn)


class AnthropicApi:
    completes = False

    def __init__(self, client: anthropic.Anthropic, model: str, effort: str | None) -> None:
        self.address = str(client.base_url.copy_with(userinfo=b"", query=None)).rstrip("/")
        self._client, self._model, self._effort = client, model, effort

    def body(self, request: Request) -> dict[str, Any]:
        # Its cache holds only marked prefixes: the preamble, and the first part of the background.
        parts = [
            {"type": "text", "text": text, **(_CACHED if place == 0 and request.background else {})}
            for place, text in enumerate([*request.background, request.prompt])
            if text.strip()
        ]
        return {
            "model": self._model,
            "max_tokens": request.max_tokens,
            "system": [{"type": "text", "text": request.preamble, **_CACHED}]
            if request.preamble.strip()
            else None,
            "messages": [{"role": "user", "content": parts}],
            "temperature": request.temperature if request.temperature < 1 else None,  # 1 is its highest
            "top_p": request.top_p if request.top_p < 1 else None,
            "output_config": self._effort and {"effort": self._effort},
        }

    def send(self, body: dict[str, Any], timeout: float) -> Answer:
        required = {name: body[name] for name in ("model", "max_tokens", "messages")}
        try:
            # Without a timeout of its own, the SDK refuses a large max_tokens unless the reply is streamed.
            message = self._client.messages.create(**required, extra_body=body, timeout=self._client.timeout)
            usage = message.usage
            text = "".join(block.text for block in message.content if block.type == "text")
            read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
            counts = usage.input_tokens + read + written, usage.output_tokens, read, written
        except (AttributeError, TypeError, ValueError):
            raise Fault(200, "its answer was not a message") from None
        if message.stop_reason == "refusal":
            return Answer("the model refused", "refused", *counts)
        cut_off = message.stop_reason in ("max_tokens", "model_context_window_exceeded")
        return Answer(text, "length" if cut_off else "stop", *counts)
