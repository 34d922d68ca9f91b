"""What is asked of a language model, and what it answers."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from threading import Event
from typing import Literal, NamedTuple, Protocol, runtime_checkable

Role = Literal["judge", "classifier", "embedder"]  # in which a scorer calls a model

ROOM_TO_REASON = 25_000  # tokens: what OpenAI's guide to reasoning says to keep for that and the reply
FRAMING = 200  # tokens that a chat template may add to a prompt


@dataclass(frozen=True)
class Slot:
    """A gap in a form, which the model fills with text that matches the regular expression.

    A line end that the form has no place for ends the gap, if its text matches by then.
    """

    pattern: str


@dataclass(frozen=True)
class Request:
    """One sample from a model, which reads the preamble, then the background, then the prompt.

    The earlier a part stands, the less often it changes, so that a cache of prefixes serves it.
    """

    prompt: str
    preamble: str = ""
    background: tuple[str, ...] = ()  # left out if the whole does not fit the context
    _: KW_ONLY
    chat: bool = False  # a user's message, and not a text to continue
    # If given, the reply is these texts and filled slots, in order. A hosted model cannot be held to
    # that: it is given the first text, and writes the rest of that line.
    form: tuple[str | Slot, ...] = ()
    stop: tuple[str, ...] = ()  # regular expressions; the reply ends before the first match
    ends: tuple[str, ...] = ()  # up to four texts that `stop` would match, for a server to stop at
    bias: tuple[tuple[str, float], ...] = ()  # added to the logit of the token that spells each text
    max_tokens: int = 256
    temperature: float = 1.0  # 0 is greedy
    top_p: float = 1.0
    seed: int = 0
    logprob: bool = False  # whether the reply should give its log-probability
    continuation: str | None = None  # if given, nothing is sampled: the reply is this text's log-probability
    labels: tuple[str, ...] = ()  # for a classifier to choose among
    adapter: int = 0  # of those that the model has learnt during the run, if any

    @property
    def text(self) -> str:
        return "".join([self.preamble, *self.background, self.prompt])

    @property
    def most_prompt_tokens(self) -> int:
        """An upper bound for any tokenizer, since no token is shorter than a byte."""
        return len(self.text.encode(errors="replace")) + FRAMING


def likely_tokens(text: str) -> int:
    """Estimate a text's tokens. Code runs to about three and a half characters a token."""
    return -(-2 * len(text) // 7)


@dataclass(frozen=True)
class Reply:
    text: str  # with `too_long` and `refused`, the reason
    finish: Literal["stop", "length", "too_long", "refused"] = "stop"
    prompt_tokens: int = 0  # cached ones included
    tokens: int = 0  # reasoning included
    logprob: float | None = None  # of the generated tokens, before temperature, bias and constraints
    cached_tokens: int = 0
    dollars: float | None = 0.0  # None if the price is not known
    values: Sequence[float] = ()  # an embedding, or the probability of each label in the text, a JSON list
    model: str = ""  # the service's own name for what answered, such as a dated version
    only_reasoning: bool = False  # it was cut off before its answer began

    @property
    def cost(self) -> "Cost":
        return Cost(self.prompt_tokens + self.tokens, self.dollars or 0.0, calls=1)


class Cost(NamedTuple):
    """An amount in the units of a run's caps. What has no known price counts as free."""

    tokens: float = 0
    dollars: float = 0.0
    calls: float = 0

    @classmethod
    def of_all(cls, costs: Iterable["Cost"]) -> "Cost":
        return cls(*map(sum, zip(*costs, strict=True)))

    @classmethod
    def highest(cls, *costs: "Cost") -> "Cost":
        """The highest of the costs in each unit."""
        return cls(*map(max, zip(*costs, strict=True)))


class Model(Protocol):
    name: str
    batch: int  # how many requests it likes at once
    small: bool  # too weak to write a whole program
    chats: bool
    hosted: bool  # it takes one request a call, and many calls at once

    def overflow(self, request: Request) -> str | None:
        """Why the request does not fit the context, if it does not. Calls nothing."""

    def dollars(self, prompt_tokens: int, tokens: int) -> float | None:
        """The most that a call of this size costs, or None if the price is not known."""

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        """One reply for each request. Raises `Stopped` soon after `cancel` is set, or when it would retry."""


class Account(Protocol):
    """Counts the tries at one request. A try that is neither refunded nor abandoned ends in the reply."""

    def reserve(self, most: Cost) -> None:
        """Wait until the next try is sure to be within the caps. Raises if it never will be."""

    def record(self) -> None:
        """Log that try, just before it is sent."""

    def refund(self) -> None:
        """Count the try as free, since the service did no work for it."""

    def abandon(self) -> None:
        """Count the try at the most that it can cost, since its bill will never be known."""


@runtime_checkable
class BilledModel(Protocol):
    """A model whose service may bill each try, even one that gives no reply."""

    @property
    def may_bill(self) -> bool:
        """False if it is known, or likely, to cost no money."""

    def most(self, request: Request) -> Cost:
        """The most that one try can cost."""

    def ask(self, request: Request, cancel: Event, account: Account) -> Reply: ...


@dataclass
class Traits:
    """What is known of a model on another machine."""

    name: str
    batch: int
    small: bool
    chats: bool
    hosted: bool
    writes_diffs: bool

    @classmethod
    def of(cls, model: Model) -> "Traits":
        return cls(model.name, model.batch, model.small, model.chats, model.hosted, writes_diffs(model))


def writes_diffs(model: Model) -> bool:
    """Whether it was tuned on the paper's format for diffs."""
    return getattr(model, "writes_diffs", False)


def runs_here(model: Model) -> bool:
    """Whether it takes turns with others on this machine's device."""
    return not model.hosted and not getattr(model, "in_cluster", False)


def is_instructed(model: Model) -> bool:
    """Whether it follows instructions in a chat, and does not just continue a text."""
    return model.chats and not model.small and not writes_diffs(model)
