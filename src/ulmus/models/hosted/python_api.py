"""A model that the user brings as an object: one of LangChain's, or a function from a prompt to a text."""

import asyncio
import contextlib
import inspect
from typing import Any, Literal

from ulmus.core.errors import UlmusError, Warn
from ulmus.core.model import ROOM_TO_REASON, Reply, Request
from ulmus.models.hosted.api import Answer, Api
from ulmus.models.hosted.model import HostedModel
from ulmus.models.spec import ModelSpec

_CONCURRENCY = 16


def name_of(model: Any) -> str:
    labels = (getattr(model, name, None) for name in ("model_name", "model", "model_id", "__name__"))
    return "python:" + next(
        (label.strip("<>") for label in labels if isinstance(label, str)), type(model).__name__
    )


def wrap(model: Any, spec: ModelSpec, warn: Warn) -> HostedModel:
    spec = spec.model_copy(update={"concurrency": spec.concurrency or _CONCURRENCY})
    return HostedModel(spec, PythonApi(model, spec.max_tokens), None, None, warn)


class PythonApi(Api):
    address = "its Python object"
    completes = False

    def __init__(self, model: Any, max_tokens: int | None) -> None:
        self._model = model
        if hasattr(model, "invoke"):  # it keeps its own limit
            self.fixed_limit = max_tokens or ROOM_TO_REASON
        self._takes: set[str] = set()
        with contextlib.suppress(TypeError, ValueError):  # it is not a function, or has no signature
            self._takes = {"seed", "temperature", "max_tokens"} & inspect.signature(model).parameters.keys()

    def body(self, request: Request) -> dict[str, Any]:
        return {"request": request, "max_tokens": request.max_tokens}

    def send(self, body: dict[str, Any], timeout: float) -> Answer:
        request: Request = body["request"]
        if hasattr(self._model, "invoke"):
            reply = self._model.invoke(request.text)
        else:
            reply = self._model(request.text, **{name: getattr(request, name) for name in self._takes})
        if inspect.iscoroutine(reply):
            reply = asyncio.run(reply)
        if reply is None or isinstance(reply, str):
            return Answer(reply or "")
        if isinstance(reply, Reply):
            finish: Literal["stop", "length"] = "length" if reply.finish == "length" else "stop"
            return Answer(reply.text, finish, reply.prompt_tokens or None, reply.tokens or None)
        if not hasattr(reply, "response_metadata"):
            raise UlmusError(f"The model returned {type(reply).__name__}. Make it return the reply's text.")
        return _from_langchain(reply)


def _from_langchain(message: Any) -> Answer:
    usage, notes = getattr(message, "usage_metadata", None) or {}, message.response_metadata
    cache = usage.get("input_token_details") or {}
    counts = (
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        cache.get("cache_read") or 0,
        cache.get("cache_creation") or 0,
    )
    reason = str(notes.get("finish_reason") or notes.get("stop_reason") or notes.get("done_reason")).lower()
    if reason in ("refusal", "content_filter"):
        return Answer("the model refused", "refused", *counts)
    parts = [message.content] if isinstance(message.content, str) else message.content
    text = "".join(p if isinstance(p, str) else p["text"] if p.get("type") == "text" else "" for p in parts)
    return Answer(text, "length" if reason in ("length", "max_tokens") else "stop", *counts)
