"""Reading the answer to a request that the user's own client has sent, in its path's protocol."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import httpx2

from ulmus.models.hosted import anthropic_api, chat_completions, ollama_api, responses
from ulmus.models.hosted.api import Answer
from ulmus.models.hosted.faults import Fault
from ulmus.models.hosted.transport import LONGEST_IDLE, Join, Json, answer_in, reading
from ulmus.models.hosted.usage import count


class Protocol(NamedTuple):
    path: str  # a regular expression for the end of it
    join: Join | None
    read: Callable[[Json], Answer]
    lines: bool = False  # whether each event is a line of JSON


def _join_gemini(events: Iterator[Json]) -> Json | None:
    *_, last = chunks = list(events)
    parts = [part for chunk in chunks for part in _parts(chunk)]
    return {**last, "candidates": [{"content": {"parts": parts}}]}


def _parts(answer: Json) -> list[Json]:
    return list((answer.get("candidates") or [{}])[0].get("content", {}).get("parts", []))


def _read_gemini(answer: Json) -> Answer:
    """The total is the only count that has the model's thoughts in it."""
    usage = answer["usageMetadata"]
    prompt = usage["promptTokenCount"]
    return Answer(
        "".join(part.get("text", "") for part in _parts(answer) if not part.get("thought")),
        prompt_tokens=prompt,
        tokens=usage["totalTokenCount"] - prompt,
        read=count(usage.get("cachedContentTokenCount")) or 0,
    )


def _read_embedding(answer: Json) -> Answer:
    return Answer("", prompt_tokens=count((answer.get("usage") or {}).get("prompt_tokens")), tokens=0)


_PROTOCOLS = (
    Protocol("/completions", chat_completions.join, chat_completions.read),
    Protocol("/responses", responses.join, responses.read),
    Protocol("/messages|:(streamR|r)awPredict", anthropic_api.join, anthropic_api.read),
    Protocol(":(streamG|g)enerateContent", _join_gemini, _read_gemini),
    Protocol("/api/(chat|generate)", ollama_api.join, ollama_api.read, lines=True),
    Protocol("/embed(dings)?", None, _read_embedding),
)


def of(path: str) -> Protocol | None:
    return next((one for one in _PROTOCOLS if re.search(f"({one.path})/?$", path)), None)


def answer_of(path: str, status: int, headers: Mapping[str, str], content: bytes) -> Answer:
    """Raises `Fault` for a failure. Whole JSON of an unknown shape is an answer with no text or counts."""
    protocol = of(path)
    assert protocol is not None
    waits = {name: value for name, value in headers.items() if name.lower().startswith("retry-after")}
    response = httpx2.Response(status, headers=waits, content=content, request=httpx2.Request("POST", path))
    try:
        with reading("a reply"):
            return protocol.read(answer_in(response, protocol.join, LONGEST_IDLE, lines=protocol.lines))
    except Fault as fault:
        with contextlib.suppress(ValueError, RecursionError):
            if fault.status == status == 200 and json.loads(content):
                return Answer("")
        raise
