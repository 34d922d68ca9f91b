"""What a call costs: by the user's own rates, or by the list that genai-prices ships. Nothing is fetched."""

import contextlib
from collections.abc import Sequence
from typing import Any, Protocol


class Price(Protocol):
    def __call__(self, prompt: int, reply: int, *, read: int = 0, written: int = 0) -> float:
        """Dollars. Of the prompt's tokens, some are `read` from a cache and some `written` to it."""


def given_price(rates: Sequence[float]) -> Price:
    """Rates are for a million tokens: of the prompt, of the reply and, optionally, read from the cache."""

    def price(prompt: int, reply: int, *, read: int = 0, written: int = 0) -> float:
        cached = rates[2] if len(rates) > 2 else rates[0]
        return ((prompt - read) * rates[0] + reply * rates[1] + read * cached) / 1e6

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
