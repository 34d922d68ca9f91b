"""What a failed call means. Services agree on little but the status code, so their words are read too."""

import contextlib
import email.utils
import re
import time
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class Kind(Enum):
    BUSY = auto()  # too many requests: slow down
    DOWN = auto()  # no answer, or a broken one: wait
    USED_UP = auto()  # a subscription's allowance: pause until it is renewed
    KEY = auto()
    ACCOUNT = auto()  # out of credit, or not allowed
    MISSING = auto()  # no such model or route
    TOO_LONG = auto()
    REFUSED = auto()  # a filter stopped this one prompt
    REJECTED = auto()  # something else in the request, perhaps a parameter


_KEY = re.compile(
    r"(invalid|incorrect|valid|missing|no)[ _](x-)?api[ _-]?(key|token)|api[ _]key[ _](not |in)valid", re.I
)
_BROKE = re.compile(
    r"insufficient[ _](quota|credit|fund|balance)|credit balance|(spend|usage|hard)[ _]limit", re.I
)
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|too many (input )?tokens|max_model_len"
    r"|maximum (model|prompt) length|exceeds the maximum number of tokens|request too large"
    r"|exceeds? (maximum input length|max_num_tokens|max_seq_len)",
    re.I,
)
_FILTERED = re.compile(
    r"content[ _](filter|policy|management)|usage polic|invalid_prompt|flagged|moderation", re.I
)
_MISSING = re.compile(
    r"model\b.{0,80}(not found|does not exist)|not a valid model|unknown model|invalid model", re.I
)
_CONNECTION_ERRORS = {"APIConnectionError", "TransportError", "ConnectionError", "TimeoutError"}
_TIMEOUTS = {"APITimeoutError", "TimeoutException", "TimeoutError"}


@dataclass
class Fault(Exception):
    status: int | None  # None if no HTTP answer came
    message: str
    retry_after: float | None = None
    timed_out: bool = False
    may_be_billed: bool = False  # the service may have done the work, so the most that it costs is counted
    is_usage_limit: bool = False  # a subscription's, which ends after `retry_after`, if that is known

    @property
    def kind(self) -> Kind:
        status, message = self.status, self.message
        if self.is_usage_limit:
            return Kind.USED_UP
        if status is None:
            return Kind.BUSY if self.timed_out else Kind.DOWN
        if status in (401, 498) or (status in (400, 403) and _KEY.search(message)):  # 498 is Cohere's
            return Kind.KEY
        if status == 402 or (status < 500 and _BROKE.search(message)):
            return Kind.ACCOUNT
        if status == 429 and "request too large" not in message.lower():  # its words may be of tokens too
            return Kind.BUSY
        if status == 413 or _TOO_LONG.search(message):
            return Kind.TOO_LONG
        if status in (400, 403) and _FILTERED.search(message):
            return Kind.REFUSED
        if status == 403:
            return Kind.ACCOUNT
        if status in (404, 405, 501) or 300 <= status < 400 or (status == 400 and _MISSING.search(message)):
            return Kind.MISSING
        if status in (503, 529):
            return Kind.BUSY
        return Kind.REJECTED if 400 <= status < 500 and status not in (408, 409, 425, 499) else Kind.DOWN

    def __str__(self) -> str:
        return f"{self.status}: {self.message}" if self.status else self.message


def fault_in(error: Exception) -> Fault | None:
    """The fault behind an exception of either SDK, or of a library that wraps them. None for any other."""
    if isinstance(error, Fault):
        return error
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    if isinstance(status, int):
        said = complaint(getattr(error, "body", None) or str(error))
        return Fault(status, said, _retry_after(getattr(response, "headers", {})))
    families = {family.__name__ for family in type(error).__mro__}
    if families & _TIMEOUTS:
        return Fault(None, "no reply came within request_timeout", timed_out=True, may_be_billed=True)
    if families & _CONNECTION_ERRORS:
        return Fault(None, f"no connection ({complaint(str(error.__cause__ or error))})")
    return None


def complaint(body: Any) -> str:
    """The words in an error's body, in any of the shapes that servers use, on one line."""
    while (isinstance(body, list) and body) or (
        isinstance(body, dict) and isinstance(body.get("error"), dict)
    ):
        body = body[0] if isinstance(body, list) else body["error"]
    if isinstance(body, dict) and (message := body.get("message") or body.get("error")):
        labels = [str(label) for name in ("code", "param") if isinstance(label := body.get(name), str)]
        body = f"{message} ({', '.join(labels)})" if labels else message
    return " ".join(str(body)[:4000].split())


def _retry_after(headers: Any) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
