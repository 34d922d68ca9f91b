"""What is asked of a language model, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import Literal, Protocol


@dataclass(frozen=True)
class Slot:
    """A gap in a form, which the model fills with text that matches the regular expression."""

    pattern: str


@dataclass(frozen=True)
class Request:
    """One sample from a model."""

    prompt: str
    preamble: str = ""  # goes before the prompt, and is left out if the two do not fit the context
    chat: bool = False  # a user's message, and not a text to continue
    form: tuple[str | Slot, ...] = ()  # if given, the reply is these texts and filled slots, in order
    stop: tuple[str, ...] = ()  # regular expressions; the reply ends before the first match
    bias: tuple[tuple[str, float], ...] = ()  # added to the logit of the token that spells each text
    max_tokens: int = 256
    temperature: float = 1.0  # 0 is greedy
    top_p: float = 1.0
    seed: int = 0
    logprob: bool = False  # whether the reply should give its log-probability


@dataclass(frozen=True)
class Reply:
    text: str
    finish: Literal["stop", "length", "too_long"] = "stop"  # with `too_long`, the text is the reason
    prompt_tokens: int = 0
    tokens: int = 0
    logprob: float | None = None  # of the generated tokens, before temperature, bias and constraints


class Model(Protocol):
    name: str
    batch: int  # how many requests it likes at once
    small: bool  # too weak to write a whole program
    chats: bool

    def overflow(self, request: Request) -> str | None:
        """Why the request does not fit the context, if it does not. Calls nothing."""

    def generate(self, requests: Sequence[Request], cancel: Event) -> list[Reply]:
        """One reply for each request. Raises `Stopped` soon after `cancel` is set."""
