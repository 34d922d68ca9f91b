"""One request to a service, seen through to a reply or to an error that the user has to mend."""

import itertools
import random
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from ulmus.core import secrets
from ulmus.core.errors import Stopped, UlmusError, Warn
from ulmus.core.model import Reply, Request, likely_tokens
from ulmus.core.retrying import PATIENCE
from ulmus.models.hosted import continuation
from ulmus.models.hosted.api import REQUEST_TIMEOUT, Answer, Api
from ulmus.models.hosted.dialect import Dialect
from ulmus.models.hosted.faults import Fault, Kind, fault_in
from ulmus.models.hosted.gate import Gate
from ulmus.models.hosted.keys import Key
from ulmus.models.hosted.prices import Price, given_price
from ulmus.models.spec import ModelSpec

_FIRST_CONTACT = 15.0  # an address that has never answered is more likely wrong than down
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 15.0
_LONGEST_ASKED = 600.0  # a longer Retry-After is only waited for with that much patience
_REJECTIONS = 3  # in a row, after which it is the setup that is rejected, and not one prompt
_SKIP = " (or give --skip-failing, if it is only some prompts that fail)"


class HostedModel:
    """Any number of threads may ask at once."""

    batch, small, hosted = 1, False, True

    def __init__(
        self,
        spec: ModelSpec,
        api: Api,
        key: Key | None,
        listed: Price | None,
        warn: Warn,
        *,
        chats: bool = True,
    ) -> None:
        self.name, self.key, self.chats = spec.name, key, chats
        self._api, self._keys = api, [key.value] if key else []
        secrets.add(self._keys)
        self._price = given_price(spec.price) if spec.price else listed
        self._patience, self._skips = spec.patience, spec.skip_failing
        self._warn: Callable[[str], None] = lambda news: warn(secrets.masked(f"{self.name} {news}."))
        self._dialect = Dialect(self._warn)
        self._gate = Gate(spec.concurrency or 1024)
        self._completes = api.completes
        self._timeout = spec.request_timeout or REQUEST_TIMEOUT
        self._rejections = 0
        self._told_at = -PATIENCE

    @property
    def is_local(self) -> bool:
        return urlsplit(self._api.address).hostname in ("localhost", "127.0.0.1", "::1")

    @property
    def route(self) -> str:
        """Where requests go, and with which key."""
        if self.key is None:
            return self.name
        lack = "may not go there: see --api-key-env" if self.key.withheld else "is not set"
        key = f"the key in {self.key.source}" if self.key.value else f"no key ({self.key.source} {lack})"
        return f"{self.name} at {secrets.masked(self._api.address)}, with {key}"

    def overflow(self, request: Request) -> None:
        return None  # only the service knows

    def dollars(self, prompt_tokens: int, tokens: int) -> float | None:
        if self._price is None:
            return None
        return max(self._price(prompt_tokens, tokens, written=written) for written in (0, prompt_tokens))

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        return [self._reply(request, cancel) for request in requests]

    def _reply(self, request: Request, cancel: Event) -> Reply:
        """Change the request for as long as the service's objection is one that a change can meet."""
        fitted = request if request.chat else continuation.opened(request)
        while True:
            sent = fitted if fitted.chat or self._completes else continuation.as_chat(fitted)
            body = self._dialect.spoken(self._api.body(sent))
            try:
                reply = self._priced(self._persist(body, cancel), sent)
            except Fault as fault:
                if fault.kind == Kind.TOO_LONG and (shorter := _shorter(fitted, fault.message)):
                    fitted = shorter
                elif self.chats and not sent.chat and (fault.kind == Kind.MISSING or "chat" in fault.message):
                    self._completes = False
                elif not (fault.kind == Kind.REJECTED and self._dialect.learn(body, fault.message)):
                    return self._given_up(fault)
                continue
            if request.chat or reply.finish == "refused":
                return reply
            return continuation.finished(request, reply, chatted=sent.chat)

    def _persist(self, body: dict[str, Any], cancel: Event) -> Answer:
        """Try again through overload and outages, for as long as there is patience."""
        since = None
        for attempt in itertools.count():
            with self._gate.entered(cancel):
                sent_at = time.monotonic()
                outcome = self._send(body, sent_at)
            if isinstance(outcome, Answer) or outcome.kind not in (Kind.BUSY, Kind.DOWN):
                break
            since = since or time.monotonic()
            # Chance keeps the threads from all coming back at once. It decides nothing in the run.
            backoff = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(attempt, 10)) * random.uniform(0.75, 1.25)
            if outcome.kind == Kind.BUSY or outcome.retry_after:
                self._gate.overloaded(sent_at, outcome.retry_after or 0.0)
            wait = self._wait(outcome, since, backoff)
            if wait is None:
                outcome = Answer(f"the service failed on this request alone ({outcome})", "refused", 0, 0)
                break
            if cancel.wait(wait):
                raise Stopped
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    def _send(self, body: dict[str, Any], sent_at: float) -> Answer | Fault:
        try:
            answer = self._api.send(body, self._timeout)
        except UlmusError:
            raise
        except Exception as error:
            if fault := fault_in(error):
                return fault
            raise self._fatal(f"raised {type(error).__name__}: {error}", "Mend that") from None
        self._gate.answered(sent_at)
        self._rejections = 0
        return answer

    def _wait(self, fault: Fault, since: float, backoff: float) -> float | None:
        """Seconds until the next try, or None if the service is well and this request alone never passes."""
        answered_at, now = self._gate.answered_at, time.monotonic()
        patience = self._patience
        if patience is None:
            unknown = answered_at is None and fault.status is None and not fault.timed_out
            patience = _FIRST_CONTACT if unknown else PATIENCE
        if (fault.retry_after or 0) > max(patience, _LONGEST_ASKED):
            raise self._fatal(f"asks for a pause of {fault.retry_after:.0f} s ({fault})", "Wait that long")
        left = patience - (now - max(since, answered_at or 0.0))
        if left <= 0:
            its_own = fault.status == 500 or fault.timed_out  # which one prompt can cause
            if its_own and (self._skips or self._gate.well_at > since):
                return None
            raise self._fatal(
                f"has failed for {now - since:.0f} s at {self._api.address} ({fault})",
                "Check the address and the service, or raise the setting patience" + _SKIP * its_own,
            )
        if now - since > 3 and now - self._told_at > 60:
            self._told_at = now
            self._warn(
                f"is failing ({secrets.masked(str(fault))[:200]}). Trying again for up to {left:.0f} s"
            )
        return max(min(backoff, left), fault.retry_after or 0.0)

    def _priced(self, answer: Answer, sent: Request) -> Reply:
        prompt = likely_tokens(sent.text) if answer.prompt_tokens is None else answer.prompt_tokens
        tokens = likely_tokens(answer.text) if answer.tokens is None else answer.tokens
        read = min(answer.read, prompt)
        written = min(answer.written, prompt - read)
        dollars = self._price(prompt, tokens, read=read, written=written) if self._price else None
        text = secrets.hidden(answer.text, self._keys).encode(errors="replace").decode()
        text = secrets.masked(text) if answer.finish == "refused" else text
        return Reply(
            text, answer.finish, prompt, tokens, cached_tokens=read, dollars=dollars, values=answer.values
        )

    def _given_up(self, fault: Fault) -> Reply:
        """A failed child if the fault lies in this one request, and an error if it lies in the setup."""
        kind, said = fault.kind, secrets.masked(str(fault))[:500]
        if kind == Kind.TOO_LONG:
            return Reply(said, "too_long")
        self._rejections += kind == Kind.REJECTED
        its_own = self._skips or (self._gate.answered_at and self._rejections < _REJECTIONS)
        if kind == Kind.REFUSED or (kind == Kind.REJECTED and its_own):
            return Reply(f"the service refused the request ({said})", "refused")
        if kind == Kind.KEY:  # its own words may quote part of the key
            remedy = self.key.remedy if self.key else "Give it a valid key"
            raise self._fatal(f"was refused with {fault.status} at {self._api.address}", remedy)
        source = f" ({self.key.source})" if self.key else ""
        remedy = {
            Kind.ACCOUNT: f"Check the account's credit and rights{source}",
            Kind.MISSING: "Check the model's name and the address (--api-base), which often ends in /v1",
        }.get(kind, "Check the model's settings" + _SKIP)
        raise self._fatal(f"was refused at {self._api.address} ({said})", remedy)

    def _fatal(self, what: str, remedy: str) -> UlmusError:
        return UlmusError(
            f"{self.name} {secrets.masked(what)[:700]}. {remedy}, then run again: finished work is saved."
        )


def _shorter(request: Request, complaint: str) -> Request | None:
    """Some servers count the room for the reply against the context, so that may have to go too."""
    counts_reply = re.search(r"completion|output|max[_ ]?(new[_ ])?tokens", complaint, re.IGNORECASE)
    if counts_reply and request.max_tokens > (4096 if request.background else 512):
        return replace(request, max_tokens=request.max_tokens // 2)
    return replace(request, background=()) if request.background else None
