"""One request to a service, seen through to a reply or to an error that the user has to mend."""

import itertools
import math
import random
import time
from collections.abc import Callable, Sequence
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from ulmus.core import secrets
from ulmus.core.errors import Stopped, UlmusError, Warn
from ulmus.core.model import Account, Cost, Reply, Request, likely_tokens
from ulmus.core.reasoning import without_reasoning
from ulmus.core.retrying import PATIENCE
from ulmus.models.hosted import continuation, truncation
from ulmus.models.hosted.api import REQUEST_TIMEOUT, Answer, Api
from ulmus.models.hosted.context import shortened
from ulmus.models.hosted.dialect import Dialect, limit_in
from ulmus.models.hosted.faults import Declined, Fault, Kind, fault_in
from ulmus.models.hosted.gate import Gate
from ulmus.models.hosted.keys import Key
from ulmus.models.hosted.prices import Price, Tariff, given_price
from ulmus.models.spec import ModelSpec

_FIRST_CONTACT = 15.0  # an address that has never answered is more likely wrong than down
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 15.0
_LONGEST_ASKED = 600.0  # a longer Retry-After is only waited for with that much patience
_USED_UP_WAIT, _LONGEST_USED_UP_WAIT = 300.0, 1800.0  # between tries, while a subscription is at its limit
_REJECTIONS = 3  # in a row, after which it is the setup that is rejected, and not one prompt
_OVERFLOWS = 3  # of a shared cache by a request that is alone, after which it is that request's fault
_SKIP = " (or give --skip-failing, if it is only some prompts that fail)"


class _NoAccount:
    """For a call outside a run, which has no caps."""

    def reserve(self, most: Cost) -> None: ...
    def record(self) -> None: ...
    def refund(self) -> None: ...
    def abandon(self) -> None: ...


class HostedModel:
    """Any number of threads may ask at once.

    The `Api` may have `added_tokens`, which it puts in each prompt, and `fixed_limit`, the most tokens of a
    reply if it cannot be held to `max_tokens`.
    """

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
        self._patience, self._skips = spec.patience, spec.skip_failing
        self._warn: Callable[[str], None] = lambda news: warn(secrets.masked(f"{self.name} {news}."))
        self._tariff = Tariff(given_price(spec.price) if spec.price else listed, self._warn)
        self._dialect = Dialect(self._warn)
        self._truncation = truncation.TruncationCheck()
        self._gate = Gate(spec.concurrency or 1024)
        self._completes = api.completes
        self._timeout = spec.request_timeout or REQUEST_TIMEOUT
        self._rejections, self._has_overflowed = 0, False
        self._told_at = self._paused_until = -math.inf

    @property
    def is_local(self) -> bool:
        return urlsplit(self._api.address).hostname in ("localhost", "127.0.0.1", "::1")

    @property
    def may_bill(self) -> bool:
        """Whether it has a price, or else takes a key on another machine."""
        price = self.dollars(1, 1)
        return bool(self._keys) and not self.is_local if price is None else price > 0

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
        return self._tariff.most(prompt_tokens + getattr(self._api, "added_tokens", 0), tokens)

    def most(self, request: Request) -> Cost:
        sent = self._as_sent(request if request.chat else continuation.opened(request))
        return self._most(sent, self._dialect.spoken(self._api.body(sent)))

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        return [self.ask(request, cancel, _NoAccount()) for request in requests]

    def ask(self, request: Request, cancel: Event, account: Account) -> Reply:
        """Change the request for as long as the service's objection is one that a change can meet."""
        fitted = request if request.chat else continuation.opened(request)
        while True:
            sent = self._as_sent(fitted)
            body = self._dialect.spoken(self._api.body(sent))
            try:
                answer = self._persist(body, self._most(sent, body), cancel, account)
            except Fault as fault:
                if fault.kind == Kind.TOO_LONG and (
                    shorter := shortened(fitted, limit_in(body), fault.message)
                ):
                    fitted = shorter
                elif self.chats and not sent.chat and (fault.kind == Kind.MISSING or "chat" in fault.message):
                    self._completes = False
                elif not (fault.kind == Kind.REJECTED and self._dialect.learn(body, fault.message)):
                    return self._given_up(fault)
                continue
            self._check_whole(sent, answer)
            reply = self._priced(answer, sent)
            if request.chat or reply.finish == "refused":
                return reply
            return continuation.finished(request, reply, chatted=sent.chat)

    def _check_whole(self, sent: Request, answer: Answer) -> None:
        """Raises if the server cut the prompt. The try stays on the account, since it was paid for."""
        count = answer.prompt_tokens
        if count and not answer.values and self._truncation.was_cut(sent.text, count, answer.read):
            raise self._fatal(
                f"did not see all of a prompt of {len(sent.text):,} characters: the server at "
                f"{self._api.address} cut it to {count:,} tokens to fit its context",
                truncation.REMEDY,
            )

    def _as_sent(self, request: Request) -> Request:
        return request if request.chat or self._completes else continuation.as_chat(request)

    def _most(self, sent: Request, body: dict[str, Any]) -> Cost:
        prompt, reply = sent.most_prompt_tokens, getattr(self._api, "fixed_limit", None) or limit_in(body)
        return Cost(
            prompt + getattr(self._api, "added_tokens", 0) + reply, self.dollars(prompt, reply) or 0.0
        )

    def _persist(self, body: dict[str, Any], most: Cost, cancel: Event, account: Account) -> Answer:
        """Try again through overload and outages, for as long as there is patience."""
        since, overflows = None, 0
        for attempt in itertools.count():
            account.reserve(most)
            with self._gate.entered(cancel) as has_been_alone:
                account.record()
                sent_at = time.monotonic()
                outcome = self._send(body, sent_at, account)
                was_alone = has_been_alone()
            if isinstance(outcome, Declined):
                continue
            if isinstance(outcome, Answer) or outcome.kind not in (Kind.BUSY, Kind.DOWN, Kind.USED_UP):
                break
            if outcome.kind == Kind.USED_UP:
                since = None
                self._pause(outcome, sent_at)
                continue
            if outcome.is_cache_full:
                since, overflows = None, overflows + was_alone
                self._make_room(outcome, overflows)
                continue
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

    def _send(self, body: dict[str, Any], sent_at: float, account: Account) -> Answer | Fault:
        timeout = self._timeout
        try:
            answer = self._api.send(body, timeout)
        except UlmusError:
            account.refund()
            raise
        except Exception as error:
            if not (fault := fault_in(error)):
                raise self._fatal(f"raised {type(error).__name__}: {error}", "Mend that") from None
            (account.abandon if fault.may_be_billed else account.refund)()
            if fault.timed_out and fault.may_be_billed and self.may_bill:
                self._allow_more_silence(timeout)
            return fault
        if answer.tokens is None and answer.dollars is None and self.dollars(1, 1):
            account.abandon()  # its length says nothing of reasoning that was not shown
        self._gate.answered(sent_at)
        self._rejections = 0
        return answer

    def _allow_more_silence(self, timeout: float) -> None:
        """A model that reasons in silence would be paid for each try, and never be heard."""
        if self._timeout < (longer := min(REQUEST_TIMEOUT, 4 * timeout)):
            self._timeout = longer
            self._warn(
                f"was silent for {timeout:g} s, and may bill that request. From now on it has {longer:g} s"
            )

    def _pause(self, fault: Fault, sent_at: float) -> None:
        """A rejected try costs nothing, so one is made now and then: the user may have bought more."""
        now, wait = time.monotonic(), fault.retry_after or _USED_UP_WAIT
        self._gate.overloaded(sent_at, min(wait, _LONGEST_USED_UP_WAIT))
        if now >= self._paused_until:
            self._paused_until = now + wait
            end = time.strftime("%a %H:%M", time.localtime(time.time() + wait))
            self._warn(
                f"has reached its usage limit ({secrets.masked(fault.message):.200}). The run is paused, and "
                f"{'goes on' if fault.retry_after else 'tries again'} at {end}. You can also stop it with "
                "Ctrl-C, and run the same command later"
            )

    def _make_room(self, fault: Fault, overflows: int) -> None:
        """The server is well, so patience does not run out. The request has failed alone so many times."""
        if overflows >= _OVERFLOWS:
            raise Fault(
                413, "the prompt and its reply overflow the server's context, with no other in flight"
            )
        self._gate.overflowed(_FIRST_WAIT * 2**overflows)
        if not self._has_overflowed:
            self._has_overflowed = True
            self._warn(
                f"has too little context for all its slots ({secrets.masked(fault.message):.200}), so fewer "
                "requests are sent at once. A higher --ctx-size for the server would be faster"
            )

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
        shown = sent.max_tokens if answer.finish == "length" else likely_tokens(answer.text)
        tokens = shown if answer.tokens is None else answer.tokens
        read = min(answer.read, prompt)
        written = min(answer.written, prompt - read)
        dollars = self._tariff.bill(prompt, tokens, read=read, written=written, stated=answer.dollars)
        text = secrets.hidden(answer.text, self._keys).encode(errors="replace").decode()
        text = secrets.masked(text) if answer.finish == "refused" else text
        return Reply(
            text,
            answer.finish,
            prompt,
            tokens,
            cached_tokens=read,
            dollars=dollars,
            values=answer.values,
            model=secrets.masked(answer.model)[:200].encode(errors="replace").decode(),
            only_reasoning=sent.chat and answer.finish == "length" and not without_reasoning(text).strip(),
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
            Kind.MISSING: "Check the model's name and the address (--api-base), which often ends in /v1. "
            "If the model is retired, give another as --model",
        }.get(kind, "Check the model's settings" + _SKIP)
        raise self._fatal(f"was refused at {self._api.address} ({said})", fault.remedy or remedy)

    def _fatal(self, what: str, remedy: str) -> UlmusError:
        return UlmusError(
            f"{self.name} {secrets.masked(what)[:700]}. {remedy}, then run again: finished work is saved."
        )
