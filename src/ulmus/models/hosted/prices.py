"""What a call costs: by the user's own rates, or by the list that genai-prices ships. Nothing is fetched."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ulmus.core.model import Reply
from ulmus.models.hosted.api import Answer

_CACHE_WRITE = 1.25  # of the prompt's rate, at Anthropic and at OpenAI
_NOTABLE = 1.1  # a bill that is this many times the price is worth a warning


class Price(Protocol):
    def __call__(self, prompt: int, reply: int, *, read: int = 0, written: int = 0) -> float:
        """Dollars. Of the prompt's tokens, some are `read` from a cache and some `written` to it."""


class Tariff:
    """One model's price, raised by any bill that shows it to be too low."""

    def __init__(self, price: Price | None, warn: Callable[[str], None]) -> None:
        self._price, self._warn = price, warn
        self._markup = self._told = 1.0

    def most(self, prompt: int, reply: int) -> float | None:
        """Dollars, however the cache is used. None if the price is not known."""
        return None if self._price is None else self._markup * self._upper(prompt, reply)

    def billed(self, answer: Answer, likely_prompt: int, likely_reply: int) -> Reply:
        """A reply with the answer's counts and cost, and no text. The likely counts fill in any it lacks."""
        prompt = likely_prompt if answer.prompt_tokens is None else answer.prompt_tokens
        tokens = likely_reply if answer.tokens is None else answer.tokens
        read = min(answer.read, prompt)
        written = min(answer.written, prompt - read)
        dollars = self._bill(prompt, tokens, read=read, written=written, stated=answer.dollars)
        return Reply("", prompt_tokens=prompt, tokens=tokens, cached_tokens=read, dollars=dollars)

    def _bill(
        self, prompt: int, reply: int, *, read: int, written: int, stated: float | None
    ) -> float | None:
        """Dollars for a call that was answered. The figure that the service `stated` comes first."""
        if stated is None or not 0 <= stated < math.inf:
            return self._price(prompt, reply, read=read, written=written) if self._price else None
        if expected := self._upper(prompt, reply):
            self._markup = max(self._markup, stated / expected)
        if self._markup > _NOTABLE * self._told:
            self._told = self._markup
            self._warn(
                f"bills {self._told:.1f} times its price, which caps allow for from now on. See --price"
            )
        return stated

    def _upper(self, prompt: int, reply: int) -> float:
        price = self._price
        return max(price(prompt, reply, written=written) for written in (0, prompt)) if price else 0.0


def given_price(rates: Sequence[float]) -> Price:
    """Rates are for a million tokens: of the prompt, of the reply and, optionally, read from the cache."""

    def price(prompt: int, reply: int, *, read: int = 0, written: int = 0) -> float:
        cached = rates[2] if len(rates) > 2 else rates[0]
        fresh = prompt - read + (_CACHE_WRITE - 1) * written
        return (fresh * rates[0] + reply * rates[1] + read * cached) / 1e6

    return price


def listed_price(model: str, address: str, maker: str) -> Price | None:
    """At an address that is not in the list, such as a proxy's, the maker's own price is taken."""
    import genai_prices

    sellers: list[dict[str, Any]] = [{"provider_api_url": address}, {"provider_id": maker}]
    for seller in sellers:
        with contextlib.suppress(LookupError):
            listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model, **seller).model_price
            break
    else:
        return None

    def price(prompt: int, reply: int, *, read: int = 0, written: int = 0) -> float:
        usage = genai_prices.Usage(
            input_tokens=prompt, output_tokens=reply, cache_read_tokens=read, cache_write_tokens=written
        )
        return float(listed.calc_price(usage)["total_price"])

    return price
