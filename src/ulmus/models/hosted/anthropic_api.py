"""Anthropic's Messages protocol, which Bedrock and Azure speak too for its models."""

import re
from collections.abc import Iterator, Set

from ulmus.core.errors import Warn
from ulmus.core.model import Request
from ulmus.models.hosted.api import Answer, Api
from ulmus.models.hosted.faults import Declined, Fault
from ulmus.models.hosted.messages import ANTHROPIC_MARK, messages_of
from ulmus.models.hosted.transport import (
    UNSTREAMED,
    Json,
    Transport,
    is_objection,
    reading,
    reported,
)
from ulmus.models.hosted.usage import count, dollars_in

VERSION = "2023-06-01"

_LEAST_BUDGET = 1024  # tokens of thinking
# For models before adaptive thinking: the share of the reply's room that each effort may think in.
_SHARES = {"minimal": 0.0, "low": 0.125, "medium": 0.25, "high": 0.5}
_LARGEST_SHARE = 0.75
_WARNINGS = {"stream": UNSTREAMED, "between_tools": "always thinks, so it is asked for low effort"}


class AnthropicApi(Api):
    """A body has `reasoning_effort`, and `send` rewrites that as the thinking which the model takes."""

    completes = False

    def __init__(self, transport: Transport, model: str, effort: str | None, warn: Warn) -> None:
        self.address, self._transport, self._model, self._effort = transport.address, transport, model, effort
        self._warn = warn
        self._declined: set[str] = set()  # "stream", and types of thinking

    def body(self, request: Request) -> Json:
        return {
            "model": self._model,
            "max_tokens": request.max_tokens,
            "messages": messages_of(request),
            "temperature": request.temperature if request.temperature < 1 else None,  # 1 is its highest
            "top_p": request.top_p if request.top_p < 1 else None,
            "reasoning_effort": self._effort,
        }

    def send(self, body: Json, timeout: float) -> Answer:
        declined, sent = frozenset(self._declined), {**body, "messages": []}
        for message in body["messages"]:
            if message.role == "system":
                sent["system"] = message.blocks(ANTHROPIC_MARK)
            else:
                sent["messages"].append({"role": message.role, "content": message.blocks(ANTHROPIC_MARK)})
        if effort := sent.pop("reasoning_effort", None):
            sent |= _thinking(effort, sent["max_tokens"], declined)
        if "stream" not in declined:
            sent["stream"] = True
        try:
            with reading("a message"):
                return read(self._transport.post("/v1/messages", sent, timeout, join))
        except Fault as fault:
            option = _objected_to(sent, fault.message)
            if not option or option in declined or not is_objection(fault):
                raise
            if option in _WARNINGS and option not in self._declined:
                self._warn(_WARNINGS[option])
            self._declined.add(option)
            raise Declined(fault.status, fault.message) from None


def _thinking(effort: str, room: int, declined: Set[str]) -> Json:
    """Models differ in how thinking is turned off and on, and some always think. Their rejections tell."""
    if effort == "none":
        off = next((kind for kind in ("disabled", "between_tools") if kind not in declined), None)
        return {"thinking": {"type": off}} if off else {"output_config": {"effort": "low"}}
    if "adaptive" not in declined:
        return {
            "thinking": {"type": "adaptive", "display": "summarized"},  # which keeps the stream alive
            "output_config": {"effort": "low" if effort == "minimal" else effort},
        }
    budget = max(_LEAST_BUDGET, int(room * _SHARES.get(effort, _LARGEST_SHARE)))
    return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget < room else {}


def _objected_to(sent: Json, complaint: str) -> str | None:
    if "stream" in sent and re.search(r"(?i)\bstream(ing)?\b", complaint):
        return "stream"
    kind: str | None = sent.get("thinking", {}).get("type")
    if kind in (None, "enabled") or re.search(r"temperature|top_p", complaint):
        return None
    # A model that takes no effort at all takes a budget. One that rejects this level of it does not.
    words = r"adaptive|thinking|support the effort param" if kind == "adaptive" else r"thinking"
    return kind if re.search(words, complaint) and "level" not in complaint else None


def join(events: Iterator[Json]) -> Json | None:
    message: Json = {"usage": {}}
    blocks: dict[int, list[str]] = {}  # the pieces of each text, by its index
    has_begun = False
    for event in events:
        kind = event.get("type")
        if error := event.get("error"):
            raise reported(error, has_begun=has_begun)
        has_begun = has_begun or kind == "content_block_start"
        if kind == "message_start":
            message = {**event["message"], "usage": event["message"].get("usage") or {}}
        elif kind == "content_block_start" and event["content_block"]["type"] == "text":
            blocks[event["index"]] = [event["content_block"].get("text") or ""]
        elif kind == "content_block_delta" and event["delta"]["type"] == "text_delta":
            blocks.setdefault(event["index"], []).append(event["delta"]["text"])
        elif kind == "message_delta":  # its counts are totals
            message |= event["delta"]
            message["usage"].update(one for one in (event.get("usage") or {}).items() if one[1] is not None)
        elif kind == "message_stop" and message.get("stop_reason"):
            return {**message, "content": [{"type": "text", "text": "".join(one)} for one in blocks.values()]}
    return None


def read(message: Json) -> Answer:
    if error := message.get("error"):
        raise reported(error)
    usage, reason = message.get("usage") or {}, message.get("stop_reason")
    text = "".join(block["text"] for block in message["content"] if block["type"] == "text")
    fresh = count(usage.get("input_tokens"))
    cached, written = (count(usage.get(f"cache_{how}_input_tokens")) or 0 for how in ("read", "creation"))
    is_cut = reason in ("max_tokens", "model_context_window_exceeded")
    return Answer(
        "the model refused" if reason == "refusal" else text,
        "refused" if reason == "refusal" else "length" if is_cut else "stop",
        None if fresh is None else fresh + cached + written,
        count(usage.get("output_tokens")),
        read=cached,
        written=written,
        dollars=dollars_in(usage),
        model=str(message.get("model") or ""),
    )
