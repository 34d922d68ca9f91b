"""Tracing the model calls that go through httpx, httpx2 or requests, as those of the makers' SDKs do."""

import contextlib
import functools
import importlib
import importlib.util
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from ulmus.core import secrets
from ulmus.models.hosted.api import Answer
from ulmus.models.hosted.faults import Fault
from ulmus.pipelines.tracing import context, protocols
from ulmus.pipelines.tracing.own_calls import NO_LIMIT, Outgoing
from ulmus.pipelines.tracing.trace import Trace

_KEYS = "authorization", "x-api-key", "api-key", "x-goog-api-key"  # headers
_LIMITS = "max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict"
_COUNTS = "n", "best_of", "candidateCount"
_READ = "system", "systemInstruction", "instructions", "messages", "contents", "input", "prompt"
_HOLDERS = "content", "parts", "text", "output"  # the fields of a message that hold its words
_UNSENT = re.compile(r"Connect(Error|Timeout)|ProxyError|PoolTimeout|NewConnectionError|NameResolution")


@functools.cache
def follow_clients() -> None:
    """From now on, a request for a model that a rollout sends goes through its trace."""
    for name in filter(importlib.util.find_spec, ("httpx", "httpx2")):
        _follow_httpx(importlib.import_module(name))
    if importlib.util.find_spec("requests"):
        _follow_requests(importlib.import_module("requests"))


def _follow_httpx(httpx: Any) -> None:
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    def traced(trace: Trace, request: Any, once: Callable[[], Any]) -> Any:
        def made(kind: str, content: bytes) -> Any:
            return httpx.Response(200, headers={"content-type": kind}, content=content, request=request)

        return _through(trace, str(request.url), request.headers, request.content, once, made)

    def is_for_a_model(request: Any) -> bool:
        return hasattr(request, "_content") and _is_for_a_model(request.method, request.url, request.content)

    def send_traced(client: Any, request: Any, **options: Any) -> Any:
        if not (trace := context.current()) or not is_for_a_model(request):
            return send(client, request, **options)
        return traced(trace, request, lambda: send(client, request, **options | {"stream": False}))

    async def send_async_traced(client: Any, request: Any, **options: Any) -> Any:
        if not (trace := context.current()) or not is_for_a_model(request):
            return await send_async(client, request, **options)
        once = functools.partial(send_async, client, request, **options | {"stream": False})
        return await context.off_the_loop(lambda wait: traced(trace, request, lambda: wait(once())))

    httpx.Client.send, httpx.AsyncClient.send = send_traced, send_async_traced


def _follow_requests(requests: Any) -> None:
    send = requests.Session.send

    def send_traced(session: Any, request: Any, **options: Any) -> Any:
        if not (trace := context.current()) or not _is_for_a_model(request.method, request.url, request.body):
            return send(session, request, **options)

        def made(kind: str, content: bytes) -> Any:
            response = requests.Response()
            response.status_code, response.raw, response.encoding = 200, io.BytesIO(content), "utf-8"
            response.request, response.url, response.headers["content-type"] = request, request.url, kind
            return response

        once = functools.partial(send, session, request, **options | {"stream": False})
        return _through(trace, request.url, request.headers, request.body, once, made)

    requests.Session.send = send_traced


def _is_for_a_model(method: str, url: object, content: object) -> bool:
    if method != "POST" or not isinstance(content, str | bytes) or not protocols.of(urlsplit(str(url)).path):
        return False
    with contextlib.suppress(ValueError, RecursionError):
        body = json.loads(content)
        return (
            isinstance(body, dict) and bool(_model_of(str(url), body)) and not body.keys().isdisjoint(_READ)
        )
    return False


def _model_of(url: str, body: Mapping[str, Any]) -> str:
    in_path = re.search(r"/(?:models|deployments)/([^/:]+)", path := urlsplit(url).path)
    unnamed = "unnamed" if path.endswith("/completions") else ""  # a server with one model needs no name
    return str(body.get("model") or (in_path[1] if in_path else unnamed))[:200]


def _through(
    trace: Trace,
    url: str,
    headers: Mapping[str, str],
    content: str | bytes,
    once: Callable[[], Any],
    made: Callable[[str, bytes], Any],
) -> Any:
    """The response: a logged or new one that is `made` from its type and content, or the failed one."""
    parts, body = urlsplit(url), json.loads(content)
    secrets.add((headers[name].split()[-1] for name in _KEYS if headers.get(name, "").strip()), sure=False)
    failures: list[Any] = []  # the client's own exception or response, which it gets as it was

    def send() -> tuple[Answer, str]:
        try:
            response = once()
        except Exception as error:
            failures.append(error)
            said = f"the connection failed ({type(error).__name__})"
            raise Fault(None, said, may_be_billed=not _UNSENT.search(repr(error))) from None
        failures.append(response)
        answer = protocols.answer_of(parts.path, response.status_code, response.headers, response.content)
        kind = response.headers.get("content-type", "application/json")
        return answer, f"{kind}\n{response.content.decode(errors='replace')}"

    settings = {**body, **(body.get("generationConfig") or {}), **(body.get("options") or {})}
    limit, count = (_number(settings, names) for names in (_LIMITS, _COUNTS))
    is_embedding = "embed" in parts.path.rpartition("/")[2].lower()
    outgoing = Outgoing(
        _model_of(url, body),
        f"{parts.scheme}://{parts.hostname}{parts.path}",
        json.dumps(body, sort_keys=True, ensure_ascii=False),
        settings,
        1 if is_embedding else (limit or NO_LIMIT) * (count or 1),
        [] if is_embedding else [text for name in _READ for text in _words(body.get(name))],
        send,
    )
    try:
        kind, _, text = trace.send(outgoing).partition("\n")
    except Fault:
        if isinstance(failures[-1], Exception):
            raise failures[-1] from None
        return failures[-1]
    return made(kind, text.encode())


def _number(settings: Mapping[str, Any], names: tuple[str, ...]) -> int:
    return max([0, *(settings[name] for name in names if isinstance(settings.get(name), int))])


def _words(part: object) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    for inner in (
        map(part.get, _HOLDERS) if isinstance(part, dict) else part if isinstance(part, list) else ()
    ):
        yield from _words(inner)
