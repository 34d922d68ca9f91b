"""A model at a service that speaks OpenAI's protocols: which of them to use, and with which options."""

import hashlib
import re
from collections.abc import Callable, Set
from dataclasses import dataclass

from ulmus.core.errors import Warn
from ulmus.core.model import Request
from ulmus.models.hosted import chat_completions, responses
from ulmus.models.hosted.api import Answer, Api
from ulmus.models.hosted.dialect import limit_in
from ulmus.models.hosted.faults import Declined, Fault
from ulmus.models.hosted.messages import ANTHROPIC_MARK, OPENAI_MARK, Message
from ulmus.models.hosted.transport import (
    UNSTREAMED,
    Json,
    Transport,
    is_objection,
    reading,
    reported,
)
from ulmus.models.hosted.usage import count, dollars_in

# Each option that a request can do without, and the words in which services decline it. The first wins.
_OBJECTIONS = {
    option: re.compile(words, re.IGNORECASE)
    for option, words in {
        "stream_options": r"stream_options|include_usage",
        "stream": r"(?<![a-z])stream(ing|ed)?(?![a-z_])",
        "both_limits": r"max_completion_tokens",
        "summary": r"summar(y|ies)",
        "summary_alone": r"reasoning",  # a model that does not reason names any part of that parameter
        "cache_key": r"prompt_cache_key",
        "cache_marks": r"prompt_cache_(options|breakpoint)|cache_control|explicit (prompt )?cach",
        "responses": r"^(?!.*parameter).*([/.]responses|responses api|chat.completions|on this route"
        r"|operation ?(is )?(un|not ?)supported|model (is )?not supported|resource not found)",
        "chat": r"^(?!.*parameter).*(/responses|responses api|chatcompletion operation|not a chat model"
        r"|not support the \S*chat/completions)",
    }.items()
}
_BROKEN_STREAMS = 3  # and none whole, after which it is the server's streaming that is broken
_OVERRUN = 1.1  # times the limit: more than servers differ by in how they count


def _as_named(effort: str) -> Json:
    return {"reasoning_effort": effort}


@dataclass(frozen=True)
class Variant:
    """How one service's form of the protocols differs from the commonest."""

    effort: Callable[[str], Json] = _as_named  # the parameters of a chat that ask for this much reasoning
    prefers_responses: bool = False
    completes: bool = False  # it has plain completion, with no chat template behind it
    takes_seed: bool = True
    takes_stream_options: bool = True
    forwards_marks: bool = False  # it passes marks for the cache on to Anthropic and Google


class OpenAIApi(Api):
    """A body has the names of Chat Completions, and `send` rewrites it for the protocol in use."""

    def __init__(
        self, transport: Transport, model: str, effort: str | None, variant: Variant, warn: Warn = print
    ) -> None:
        self.address, self.completes = transport.address, variant.completes
        self._transport, self._model, self._effort, self._variant = transport, model, effort, variant
        self._warn = warn
        self._declined = set() if variant.takes_stream_options else {"stream_options"}
        # From GPT-5.6, a prefix is cached only where it is marked, or else the whole prompt is, at a premium.
        version = re.search(r"gpt-(\d)(?:\.(\d+))?(?!\d)", model)
        self._needs_breakpoints = version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)
        self._streams_well, self._broken_streams = False, 0
        self._overruns = False  # it has written more than `max_tokens`

    def body(self, request: Request) -> Json:
        body = {"model": self._model, **chat_completions.body(request, self._effort)}
        return body if self._variant.takes_seed else body | {"seed": None}

    def send(self, body: Json, timeout: float) -> Answer:
        declined = frozenset(self._declined)
        route, sent = self._written(body, declined)
        protocol = responses if route == "/responses" else chat_completions
        try:
            with reading("a completion"):
                answer: Answer = protocol.read(self._transport.post(route, sent, timeout, protocol.join))
        except Fault as fault:
            self._broken_streams += fault.status == 200
            if self._broken_streams >= _BROKEN_STREAMS and not self._streams_well:
                self._decline("stream")
            used = self._options_in(sent, body) - declined if is_objection(fault) else set()
            for option, words in _OBJECTIONS.items():
                if option in used and words.search(fault.message):
                    self._decline(option.removesuffix("_alone"))
                    raise Declined(fault.status, fault.message) from None
            raise
        if answer.tokens is not None:
            self._streams_well = True
            self._overruns |= answer.tokens > _OVERRUN * limit_in(body)
        elif answer.finish != "refused" and not self._streams_well:
            self._decline("stream")  # a cap needs the counts, which such a server may give unstreamed
        if answer.written and route == "/responses":
            self._needs_breakpoints = True  # the name of a deployment need not tell which model it is
        return answer

    def _decline(self, option: str) -> None:
        if option == "stream" and option not in self._declined:
            self._warn(UNSTREAMED)
        self._declined.add(option)

    def _written(self, body: Json, declined: Set[str]) -> tuple[str, Json]:
        """The route, and what is sent to it."""
        if "messages" not in body:
            route, sent = "/completions", dict(body)
        elif "responses" not in declined if self._variant.prefers_responses else "chat" in declined:
            route, sent = "/responses", self._for_responses(body, declined)
        else:
            route, sent = "/chat/completions", self._for_chat(body, declined)
        if "stream" not in declined:
            sent["stream"] = True
            if route != "/responses" and "stream_options" not in declined:
                sent["stream_options"] = {"include_usage": True}
        return route, sent

    def _options_in(self, sent: Json, body: Json) -> set[str]:
        reasoning = sent.get("reasoning", {})
        is_used = {
            "stream_options": "stream_options" in sent,
            "stream": "stream" in sent,
            "both_limits": "max_tokens" in sent and "max_completion_tokens" in sent,
            "summary": "summary" in reasoning,
            "summary_alone": reasoning.keys() == {"summary"},
            "cache_key": "prompt_cache_key" in sent,
            "cache_marks": any(self._mark(message, set()) for message in body.get("messages", ())),
            "responses" if self._variant.prefers_responses else "chat": "messages" in body,
        }
        return {option for option, used in is_used.items() if used}

    def _for_chat(self, body: Json, declined: Set[str]) -> Json:
        """The limit stays `max_tokens`: many servers ignore the newer name, and those that want it say so."""
        messages = body["messages"]
        sent = {
            **body,
            "messages": [chat_completions.written(one, self._mark(one, declined)) for one in messages],
        }
        if effort := sent.pop("reasoning_effort", None):
            sent |= self._variant.effort(effort)
        if self._overruns and "both_limits" not in declined:
            sent["max_completion_tokens"] = limit_in(body)
        return sent | self._cache_options(messages, declined)

    def _for_responses(self, body: Json, declined: Set[str]) -> Json:
        sent = {
            "model": body["model"],
            "input": [responses.written(one, self._mark(one, declined)) for one in body["messages"]],
            "max_output_tokens": max(limit_in(body), responses.LEAST_TOKENS),
            "store": False,
            **{name: body[name] for name in ("temperature", "top_p") if body.get(name, 1) != 1},
        }
        reasoning = {"effort": effort} if (effort := body.get("reasoning_effort")) else {}
        if effort != "none" and "summary" not in declined:
            reasoning["summary"] = "auto"  # never read: it keeps the stream alive while the model reasons
        if reasoning:
            sent["reasoning"] = reasoning
        return sent | self._cache_options(body["messages"], declined)

    def _mark(self, message: Message, declined: Set[str]) -> Json:
        if "cache_marks" in declined:
            return {}
        if self._needs_breakpoints:
            return OPENAI_MARK
        maker = self._model.lstrip("~").partition("/")[0] if self._variant.forwards_marks else ""
        # Gemini caches up to the last mark alone, so that has to be the one that never moves.
        is_marked = maker == "anthropic" or (maker == "google" and message.role == "system")
        return ANTHROPIC_MARK if is_marked else {}

    def _cache_options(self, messages: list[Message], declined: Set[str]) -> Json:
        options: Json = {}
        if self._needs_breakpoints and "cache_marks" not in declined:
            options["prompt_cache_options"] = {"mode": "explicit"}
        is_openai = self._needs_breakpoints or self._variant.prefers_responses
        if is_openai and messages[0].stable and "cache_key" not in declined:  # one key, one cache
            digest = hashlib.sha256(messages[0].stable.encode(errors="replace")).hexdigest()
            options["prompt_cache_key"] = f"ulmus-{digest[:32]}"
        return options


class EmbeddingApi(Api):
    completes = True

    def __init__(self, transport: Transport, model: str) -> None:
        self.address, self._transport, self._model = transport.address, transport, model

    def body(self, request: Request) -> Json:
        return {"input": request.prompt or " ", "max_tokens": 0}  # an empty input is rejected

    def send(self, body: Json, timeout: float) -> Answer:
        sent = {"model": self._model, "input": body["input"], "encoding_format": "float"}
        response = self._transport.post("/embeddings", sent, timeout)
        if error := response.get("error"):
            raise reported(error)
        with reading("an embedding"):
            values = [float(value) for value in response["data"][0]["embedding"]]
            usage, model = response.get("usage") or {}, str(response.get("model") or "")
            tokens = count(usage.get("prompt_tokens"))
            return Answer("", "stop", tokens, 0, values=values, dollars=dollars_in(usage), model=model)
