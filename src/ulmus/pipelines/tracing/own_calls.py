"""A request that the user's own client is about to send, as a model that a run can count and cap."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from threading import Event

from ulmus.core.model import Account, Cost, Reply, Request, likely_tokens
from ulmus.core.secrets import masked
from ulmus.models.hosted.api import Answer
from ulmus.models.hosted.faults import Fault
from ulmus.models.hosted.prices import Tariff

PREFIX = "traced:"  # of such a model's name in the log
NO_LIMIT = 128_000  # tokens that a reply counts as if its request sets no limit: the most that models write
_SAMPLING = (
    "temperature",
    "top_p",
    "max_tokens",
    "max_completion_tokens",
    "reasoning_effort",
    "reasoning",
    "thinking",
)


@dataclass(frozen=True)
class Outgoing:
    """`send` makes one try. It gives the answer, and a text from which the client's result can be made again.

    It raises `Fault` if the service gave no answer.
    """

    model: str
    address: str
    body: str
    sampling: Mapping[str, object]  # its settings, of which those in `_SAMPLING` count
    limit: int  # on the tokens of all its replies
    messages: Sequence[str]  # what the model reads. Empty if the call is no step of the pipeline
    send: Callable[[], tuple[Answer, str]]

    @property
    def setup(self) -> str:
        """The model and how it samples, in words."""
        settings = (
            f"{name} {self.sampling[name]}" for name in _SAMPLING if self.sampling.get(name) is not None
        )
        return masked(", ".join([self.model, *settings]))[:500]

    @property
    def request(self) -> Request:
        return Request(masked(self.body, by_shape=False), max_tokens=self.limit)


class OwnCall:
    """The `BilledModel` that answers one outgoing request. Its reply is read by `unpacked`."""

    batch, small, chats, hosted, may_bill = 1, False, True, True, True

    def __init__(self, outgoing: Outgoing, tariff: Tariff) -> None:
        self.name, self._send, self._tariff = PREFIX + outgoing.model, outgoing.send, tariff

    def overflow(self, request: Request) -> None:
        return None

    def dollars(self, prompt_tokens: int, tokens: int) -> float | None:
        return self._tariff.most(prompt_tokens, tokens)

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        raise NotImplementedError("A run asks a billed model one request at a time.")

    def most(self, request: Request) -> Cost:
        size = request.most_prompt_tokens, request.max_tokens
        return Cost(sum(size), self.dollars(*size) or 0.0)

    def ask(self, request: Request, cancel: Event, account: Account) -> Reply:
        account.reserve(self.most(request))
        account.record()
        try:
            answer, raw = self._send()
        except Fault as fault:
            (account.abandon if fault.may_be_billed else account.refund)()
            raise
        if answer.tokens is None and answer.dollars is None and self.dollars(1, 1):
            account.abandon()  # its length says nothing of reasoning that was not shown
        reply = self._tariff.billed(answer, likely_tokens(request.text), likely_tokens(answer.text))
        return replace(reply, text=json.dumps([masked(answer.text), masked(raw, by_shape=False)]))


def unpacked(reply: Reply) -> tuple[str, str]:
    """What the model said, and the text that `Outgoing.send` gave with it."""
    said, raw = json.loads(reply.text)
    return said, raw
