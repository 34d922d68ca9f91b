"""What a failed call means. Services agree on little but the status code, so their words are read too."""

import contextlib
import email.utils
import json
import re
import time
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

ANOTHER_MODEL = "Give another as --model (for a judge, in a new --out that starts --from this run)"


class Kind(Enum):
    BUSY = auto()  # too many requests: slow down
    DOWN = auto()  # no answer, or a broken one: wait
    USED_UP = auto()  # a subscription's allowance: pause until it is renewed
    KEY = auto()
    ACCOUNT = auto()  # out of credit or quota, or not allowed
    MISSING = auto()  # no such model or route, or a retired model
    TOO_LONG = auto()
    REFUSED = auto()  # a filter stopped this one prompt
    REJECTED = auto()  # something else in the request, perhaps a parameter


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_KEY = _any_of(
    r"(invalid|incorrect|valid|missing|no)[ _](x-)?api[ _-]?(key|token)",
    r"api[ _]key[ _](not valid|invalid|(has )?expired|is valid|was reported)",
    r"(bearer|security) token\b.{0,30}(expired|invalid)",  # Bedrock, with status 403
)
_NO_CREDIT = _any_of(
    r"insufficient[ _](quota|credit|fund|balance)|credit[ _]balance|credits are depleted|billing_error",
    r"(spend|spending|usage|hard)[ _](limit|cap\b)",
)
_NO_QUOTA = _any_of(r"\blimit: 0\b(?!\.\d)")  # Gemini, which asks for a retry all the same
_LONG_QUOTA = _any_of(r"per[ _-]?(day|month)|calls / month|(daily|monthly) (\w+ ){0,2}(limit|quota|alloc)")
_RESERVED = _any_of(r"in[ _-]flight")  # OpenRouter holds credit back for each request that is under way
_AFFORDABLE = _any_of(r"can only afford (\d+)")
_CACHE_FULL = _any_of(r"context size has been exceeded|free space in the KV cache|KV cache is full")
_TOO_LONG = _any_of(
    r"context[ _](length|size|window|limit)|(prompt|input) (is )?too long|too many (input )?tokens",
    r"max_model_len|max_total_tokens|maximum (model|prompt) length|exceeds the maximum number of tokens",
    r"request[ _]too[ _]large|exceeds? (max_num_tokens|max_seq_len)|maximum (allowed )?input length",
    r"`inputs` tokens|range of input length|exceeded model token limit",
)
_REPLY_TOO_LONG = _any_of(r"max[ _](completion_)?tokens`? must be")  # Cohere and Groq add words of _TOO_LONG
_FILTERED = _any_of(
    r"content[ _](filter|policy|management)|usage polic|invalid_prompt|flagged|moderation",
    r"(bio|cyber)_policy|policy_?violation|prohibited_content|data_?inspection_?failed",
)
_MISSING = _any_of(
    r"model\b.{0,80}(not found|does not exist)|not a valid model|unknown[ _]model|invalid model",
    r"model[ _](identifier is invalid|not_found)|on-demand throughput isn",  # Bedrock wants a profile's name
)
# The model comes first, since "`temperature` is deprecated for this model" is of a parameter.
_RETIRED = _any_of(
    r"\bmodel\b[^,;]{0,80}\b(deprecated|decommissioned|retired|no longer available|end of (its )?life)",
    r"model_?(deprecated|decommissioned)",
)
_DELAY = _any_of(r"(?:retry|try again) (?:in|after) ((?:\d+(?:\.\d+)? ?[a-z]+ ?)+)")
_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}
# An error inside a stream has no status of its own. Anthropic and OpenAI name its type instead.
_STATUSES = {
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "model_not_found": 404,
    "request_too_large": 413,
    "insufficient_quota": 429,
    "rate_limit": 429,
    "too_many_requests": 429,
    "throttling": 429,
    "overloaded": 529,
    "timeout_error": 504,
    "invalid_request_error": 400,
}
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

    def __post_init__(self) -> None:
        if self.retry_after is None and self.status == 429:
            self.retry_after = _delay_in(self.message)

    @property
    def kind(self) -> Kind:
        status, message = self.status, self.message
        if self.is_usage_limit:
            return Kind.USED_UP
        if status is None:
            return Kind.BUSY if self.timed_out else Kind.DOWN
        if status in (401, 498) or (status in (400, 403) and _KEY.search(message)):  # 498 is Cohere's
            return Kind.KEY
        if self.is_cache_full or (status == 402 and _RESERVED.search(message)):
            return Kind.BUSY
        if status == 402 or (status < 500 and _NO_CREDIT.search(message)):
            return Kind.ACCOUNT
        if status == 429 and "request too large" not in message.lower():  # its words may be of tokens too
            return Kind.ACCOUNT if _NO_QUOTA.search(message) or _LONG_QUOTA.search(message) else Kind.BUSY
        if status == 413 or (_TOO_LONG.search(message) and not _REPLY_TOO_LONG.search(message)):
            return Kind.TOO_LONG
        if status in (400, 403, 422) and _FILTERED.search(message):
            return Kind.REFUSED
        if self._is_retired or (status == 400 and _MISSING.search(message)):
            return Kind.MISSING
        if status == 403:
            return Kind.ACCOUNT
        if status in (404, 405, 501) or 300 <= status < 400:
            return Kind.MISSING
        if status in (503, 529):
            return Kind.BUSY
        return Kind.REJECTED if 400 <= status < 500 and status not in (408, 409, 425, 499) else Kind.DOWN

    @property
    def is_cache_full(self) -> bool:
        """Whether the requests in flight together overflowed the context that llama.cpp's slots share."""
        return bool(_CACHE_FULL.search(self.message))

    @property
    def remedy(self) -> str | None:
        """What the user can do, where the service's words say more than the kind does."""
        if self.kind not in (Kind.ACCOUNT, Kind.MISSING):
            return None
        if self._is_retired:
            return f"The model has been retired. {ANOTHER_MODEL}"
        if affordable := _AFFORDABLE.search(self.message):
            return (
                f"The credit that is left pays for a reply of only {affordable[1]} tokens, and the service "
                "reserves all of max_tokens. Add credit, or give a lower --max-tokens"
            )
        if self.status == 402 or _NO_CREDIT.search(self.message):
            return (
                "The account has no credit left, or is at its spending limit. Add credit or raise the limit"
            )
        if self.status == 429 and _NO_QUOTA.search(self.message):
            return "The account's plan has no quota for this model. Turn billing on or name another model"
        if self.status == 429 and _LONG_QUOTA.search(self.message):
            return "The quota for the day or month is used up. Wait until it is renewed, or change the plan"
        return None

    @property
    def _is_retired(self) -> bool:
        return self.status == 410 or (self.status in (400, 403, 404) and bool(_RETIRED.search(self.message)))

    def __str__(self) -> str:
        return f"{self.status}: {self.message}" if self.status else self.message


class Declined(Fault):
    """The service declined an option or a route, which the `Api` does without when it is next asked."""


def fault_in(error: Exception) -> Fault | None:
    """The fault behind an exception of either SDK, or of a library that wraps them. None for any other."""
    if isinstance(error, Fault):
        return error
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    if isinstance(status, int):
        said = complaint(getattr(error, "body", None) or str(error))
        return Fault(status, said, retry_after_in(getattr(response, "headers", {})))
    families = {family.__name__ for family in type(error).__mro__}
    if families & _TIMEOUTS:
        return Fault(None, "no reply came within request_timeout", timed_out=True, may_be_billed=True)
    if families & _CONNECTION_ERRORS:
        return Fault(None, f"no connection ({complaint(str(error.__cause__ or error))})")
    return None


def stream_fault(error: Any) -> Fault:
    """The fault for an error that came after status 200: as an event in a stream, or as the whole body."""
    said, fields = complaint(error), _unwrapped(error)
    for code in (fields.get("code"), fields.get("status")) if isinstance(fields, dict) else ():
        if re.fullmatch(r"[45]\d\d", str(code)):
            return Fault(int(str(code)), said)
    if status := next((status for name, status in _STATUSES.items() if name in said.lower()), None):
        return Fault(status, said)
    is_final = any(words.search(said) for words in (_NO_CREDIT, _TOO_LONG, _FILTERED, _MISSING))
    return Fault(400 if is_final else 502, said)


def complaint(body: Any) -> str:
    """The words in an error's body, in any of the shapes that servers use, on one line."""
    error = _unwrapped(body)
    if not isinstance(error, dict) or not (said := error.get("message") or error.get("error")):
        return " ".join(str(error)[:4000].split())
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    said = complaint(said)
    if metadata.get("raw"):  # OpenRouter's own message says only that a provider failed
        said = f"{said}: {complaint(metadata['raw'])}"
    labels = [error.get("code"), error.get("param"), error.get("type"), metadata.get("reason")]
    # Gemini's message is the same for every quota. Its details say which, and for how long.
    details = json.dumps(error.get("details"), default=str)
    labels += re.findall(r'"quotaId": "([^"]+)"', details)
    labels += [f"retry in {delay}" for delay in re.findall(r'"retryDelay": "([^"]+)"', details)]
    named = dict.fromkeys(label for label in labels if isinstance(label, str) and label not in said)
    return " ".join((f"{said} ({', '.join(named)})" if named else said).split())[:4000]


def _unwrapped(body: Any) -> Any:
    """The innermost error. Gemini puts it in a list, and gateways pass it on as a string of JSON."""
    if isinstance(body, str) and body.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            body = json.loads(body)
    while (isinstance(body, list) and body) or (
        isinstance(body, dict) and isinstance(body.get("error"), dict)
    ):
        body = body[0] if isinstance(body, list) else body["error"]
    return body


def _delay_in(message: str) -> float | None:
    """Seconds, from words such as "retry in 37.8s", "try again in 1m30s" and "retry after 8 seconds"."""
    if not (delay := _DELAY.search(message)):
        return None
    parts = re.findall(r"([\d.]+) ?([a-z]{1,3})", delay[1].lower())
    return sum(float(number) * _SECONDS.get(unit, 0) for number, unit in parts) or None


def retry_after_in(headers: Any) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
