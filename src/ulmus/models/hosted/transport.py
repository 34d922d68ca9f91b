"""One HTTP request to a service, whose answer is plain JSON or a stream of events. Nothing is retried."""

import contextlib
import functools
import itertools
import json
import os
import socket
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import httpx2

from ulmus.core.errors import UlmusError
from ulmus.models.hosted.faults import Fault, Kind, complaint, retry_after_in, stream_fault

Json = dict[str, Any]
# Joins a protocol's events into what it would have answered unstreamed. None if the last one never came.
Join = Callable[[Iterator[Json]], Json | None]

LARGEST = 16 * 2**20  # bytes of a plain answer, or of one event
LARGEST_STREAM = 128 * 2**20  # an event for each token takes about 300 bytes
LONGEST_IDLE = 3600.0  # seconds for which keep-alives alone count as an answer, unless the timeout is longer
DONE: Json = {"type": "[DONE]"}  # the last event in OpenAI's older protocols, where it is not JSON
UNSTREAMED = "does not stream as asked, so from now on request_timeout is the time for a whole reply"

_CONNECT_TIMEOUT = 10.0
_GATEWAY_TIMEOUTS = (408, 504, 524)  # behind which the model may well have gone on
_UNSENT = httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError
_MALFORMED = AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError


def is_objection(fault: Fault) -> bool:
    """Whether it may be to the form of the request, and not to its content or its timing."""
    is_early = fault.status in (400, 401, 403, 404, 405, 422, 501) and not fault.may_be_billed
    return is_early and fault.kind not in (Kind.TOO_LONG, Kind.REFUSED)


@functools.cache
def _certificates(*variables: str | None) -> ssl.SSLContext:
    """Loading them takes 25 ms, so all models share them while the variables that name them stay the same."""
    return httpx2.create_ssl_context()


class Transport:
    """Any number of threads may post at once.

    Proxies and certificates are the environment's. A redirect is not followed, since the key would go along.
    """

    def __init__(self, address: str, headers: Mapping[str, str]) -> None:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
        try:
            self._base = httpx2.URL(address)
            trust = _certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
            self._client = httpx2.Client(
                headers={"User-Agent": "ulmus", **headers}, limits=limits, verify=trust
            )
        except (httpx2.InvalidURL, ImportError, OSError, ValueError) as error:
            raise UlmusError(
                f"No connection to a model can be set up ({error}). Check its address, and the variables "
                "HTTPS_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE."
            ) from None
        self.address = str(self._base.copy_with(userinfo=b"", query=None)).rstrip("/")

    def post(
        self, route: str, body: Json, timeout: float, join: Join | None = None, *, lines: bool = False
    ) -> Json:
        """The answer, in whichever form it came. Raises `Fault`, also after `timeout` seconds of silence.

        With `lines`, each event is a line of JSON.
        """
        try:
            with self._client.stream(
                "POST",
                self._base.copy_with(path=self._base.path.rstrip("/") + route),
                content=json.dumps(body).encode(),
                headers={"Content-Type": "application/json"},
                timeout=httpx2.Timeout(timeout, connect=_CONNECT_TIMEOUT),
                extensions={"trace": _keep_alive},
            ) as response:
                return answer_in(response, join, max(timeout, LONGEST_IDLE), lines=lines)
        except _UNSENT as error:
            raise Fault(None, f"no connection ({complaint(str(error))})") from None
        except httpx2.TimeoutException:
            raise _silence(f"nothing came for {timeout:g} s, which is request_timeout") from None
        except httpx2.RequestError as error:
            raise Fault(None, f"the connection broke ({complaint(str(error))})", may_be_billed=True) from None


def answer_in(response: httpx2.Response, join: Join | None, longest_idle: float, *, lines: bool) -> Json:
    """Read a response, plain or streamed. Raises `Fault` if it is a failure."""
    if not response.is_success:
        raise _failure(response)
    with reading("JSON"):
        return _Reader(response, longest_idle).answer(join, lines=lines)


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """An answer of another shape than the code inside expects is the service's fault."""
    try:
        yield
    except _MALFORMED:
        raise Fault(200, f"its answer was not {what}", may_be_billed=True) from None


def reported(error: Any, *, has_begun: bool = False) -> Fault:
    """The fault for an error that came inside an answer with status 200, perhaps after the model began."""
    fault = stream_fault(error)
    fault.may_be_billed = has_begun or fault.status in _GATEWAY_TIMEOUTS
    return fault


class _Reader:
    """Reads one answer, within the limits on its size and on keep-alives."""

    def __init__(self, response: httpx2.Response, longest_idle: float) -> None:
        self._response, self._longest_idle = response, longest_idle
        self._largest, self._progress_at = LARGEST, time.monotonic()

    def answer(self, join: Join | None, *, lines: bool) -> Json:
        """Proxies mislabel answers, so the first character tells which form this one has."""
        chunks = self._chunks()
        first = next(filter(None, map(bytes.lstrip, chunks)), b"")
        rest = itertools.chain([first], chunks)
        has_events = first[:1] in (b":", b"d", b"e", b"i", b"r")  # a comment, or a field's name
        if join is None or not (lines or has_events):
            plain = json.loads(b"".join(rest).decode(errors="replace"))
            return dict(plain[0] if isinstance(plain, list) else plain)  # Gemini puts an error in a list
        self._largest = LARGEST_STREAM
        if (joined := join(self._lines(rest) if lines else self._events(rest))) is None:
            raise Fault(200, "its stream ended before the reply did", may_be_billed=True)
        return joined

    def _chunks(self) -> Iterator[bytes]:
        """They end early if the connection breaks, since all that matters may have come by then."""
        with contextlib.suppress(httpx2.RemoteProtocolError, httpx2.ReadError):
            yield from self._within_limits(self._response.iter_bytes())

    def _within_limits(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        size = 0
        for chunk in chunks:
            if (size := size + len(chunk)) > self._largest:
                raise Fault(200, f"its answer was over {self._largest / 2**20:g} MB", may_be_billed=True)
            if time.monotonic() - self._progress_at > self._longest_idle:
                raise _silence(f"only keep-alives came for {self._longest_idle:g} s")
            yield chunk

    def _lines(self, chunks: Iterator[bytes]) -> Iterator[Json]:
        rest = b""
        for chunk in itertools.chain(chunks, [b"\n"]):
            *lines, rest = (rest + chunk).split(b"\n")
            for line in filter(bytes.strip, lines):
                self._progress_at = time.monotonic()
                yield json.loads(line.decode(errors="replace"))

    def _events(self, chunks: Iterator[bytes]) -> Iterator[Json]:
        stream = httpx2.Response(
            200,
            headers={"Content-Type": "text/event-stream"},
            content=itertools.chain(chunks, [b"\n\n"]),  # some servers leave out the last blank line
            request=self._response.request,
        )
        for event in httpx2.EventSource(stream, LARGEST):
            if (data := event.data.strip()) and event.event not in ("ping", "keepalive"):
                self._progress_at = time.monotonic()
                yield DONE if data == "[DONE]" else json.loads(data)


def _failure(response: httpx2.Response) -> Fault:
    status, content = response.status_code, b""
    if 300 <= status < 400:
        return Fault(status, f"it redirects to {response.headers.get('location', 'another address')[:200]}")
    with contextlib.suppress(httpx2.RequestError):  # the status says enough
        for chunk in response.iter_bytes():
            if len(content := content + chunk) > 2**20:
                break
    body: Any = content.decode(errors="replace")
    with contextlib.suppress(*_MALFORMED):
        body = json.loads(body)
    said = complaint(body or response.reason_phrase)
    return Fault(status, said, retry_after_in(response.headers), may_be_billed=status in _GATEWAY_TIMEOUTS)


def _silence(what: str) -> Fault:
    return Fault(None, what, timed_out=True, may_be_billed=True)


def _keep_alive(step: str, info: Json) -> None:
    """Routers drop a connection that is silent for minutes, as it may be while a model reasons."""
    if step.endswith("connect_tcp.complete"):
        connection = info["return_value"].get_extra_info("socket")
        with contextlib.suppress(AttributeError, OSError):  # macOS has no TCP_KEEPIDLE
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
