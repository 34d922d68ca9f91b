"""One request to a service, seen through to a reply or to an error that the user has to mend."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from ulmus.core import secrets
from ulmus.core.errors import Warn
from ulmus.core.model import Account, Cost, Reply, Request, likely_tokens
from ulmus.core.reasoning import without_reasoning
from ulmus.models.hosted import continuation, truncation
from ulmus.models.hosted.api import Answer, Api
from ulmus.models.hosted.context import shortened
from ulmus.models.hosted.dialect import Dialect, limit_in
from ulmus.models.hosted.faults import ANOTHER_MODEL, Fault, Kind
from ulmus.models.hosted.keys import Key
from ulmus.models.hosted.prices import Price, Tariff, given_price
from ulmus.models.hosted.sender import SKIP_ADVICE, Sender
from ulmus.models.spec import ModelSpec

REJECTED = "the service refused the request"
_REJECTIONS = 3  # in a row, after which it is the setup that is rejected, and not one prompt


class _NoAccount:
    """For a call outside a run, which has no caps."""

    def reserve(self, most: Cost) -> None: ...
    def record(self) -> None: ...
    def refund(self) -> None: ...
    def abandon(self) -> None: ...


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
        self._skips = spec.skip_failing
        self._warn: Callable[[str], None] = lambda news: warn(secrets.masked(f"{self.name} {news}."))
        self._tariff = Tariff(given_price(spec.price) if spec.price else listed, self._warn)
        self._dialect = Dialect(self._warn)
        self._truncation = truncation.TruncationCheck()
        self._sender = Sender(spec, api, self._warn, may_bill=self.may_bill)
        self._completes = api.completes
        self._rejections = 0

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
        return self._tariff.most(prompt_tokens + self._api.added_tokens, tokens)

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
                answer = self._sender.send(body, self._most(sent, body), cancel, account)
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
            self._rejections = 0
            self._check_whole(sent, answer)
            reply = self._priced(answer, sent)
            if request.chat or reply.finish == "refused":
                return reply
            return continuation.finished(request, reply, chatted=sent.chat)

    def _check_whole(self, sent: Request, answer: Answer) -> None:
        """Raises if the server cut the prompt. The try stays on the account, since it was paid for."""
        count = answer.prompt_tokens
        if count and not answer.values and self._truncation.was_cut(sent.text, count, answer.read):
            raise self._sender.fatal(
                f"did not see all of a prompt of {len(sent.text):,} characters: the server at "
                f"{self._api.address} cut it to {count:,} tokens to fit its context",
                truncation.REMEDY,
            )

    def _as_sent(self, request: Request) -> Request:
        return request if request.chat or self._completes else continuation.as_chat(request)

    def _most(self, sent: Request, body: dict[str, Any]) -> Cost:
        prompt, reply = sent.most_prompt_tokens, self._api.fixed_limit or limit_in(body)
        return Cost(prompt + self._api.added_tokens + reply, self.dollars(prompt, reply) or 0.0)

    def _priced(self, answer: Answer, sent: Request) -> Reply:
        shown = sent.max_tokens if answer.finish == "length" else likely_tokens(answer.text)
        text = secrets.hidden(answer.text, self._keys).encode(errors="replace").decode()
        text = secrets.masked(text) if answer.finish == "refused" else text
        return replace(
            self._tariff.billed(answer, likely_tokens(sent.text), shown),
            text=text,
            finish=answer.finish,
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
        its_own = self._skips or (self._sender.has_been_answered and self._rejections < _REJECTIONS)
        if kind == Kind.REFUSED or (kind == Kind.REJECTED and its_own):
            return Reply(f"{REJECTED} ({said})", "refused")
        if kind == Kind.KEY:  # its own words may quote part of the key
            remedy = self.key.remedy if self.key else "Give it a valid key"
            raise self._sender.fatal(f"was refused with {fault.status} at {self._api.address}", remedy)
        source = f" ({self.key.source})" if self.key else ""
        remedy = {
            Kind.ACCOUNT: f"Check the account's credit and rights{source}",
            Kind.MISSING: f"It may have been retired. {ANOTHER_MODEL}"
            if self._sender.has_been_answered
            else f"Check the model's name and the address (--api-base), which often ends in /v1. "
            f"It may also have been retired. {ANOTHER_MODEL}",
        }.get(kind, "Check the model's settings" + SKIP_ADVICE)
        raise self._sender.fatal(f"was refused at {self._api.address} ({said})", fault.remedy or remedy)
