"""Reading what a service says that a reply used and cost."""

import math
from typing import Any

_TICKS = 10**10  # to the dollar, at xAI
_OTHER_CURRENCIES = "cost_rub", "cost_cny", "cost_eur"  # beside which a gateway's `cost` is not in dollars


def count(value: Any) -> int | None:
    return None if value is None else max(0, int(value))


def dollars_in(usage: dict[str, Any]) -> float | None:
    """The service's own figure for the bill, if it gives one and that is in dollars."""
    if (ticks := _amount(usage.get("cost_in_usd_ticks"))) is not None:
        return ticks / _TICKS
    if str(usage.get("currency") or "usd").lower() != "usd" or not usage.keys().isdisjoint(_OTHER_CURRENCIES):
        return None
    given = usage.get("cost", usage.get("estimated_cost"))  # the second is DeepInfra's
    cost = _amount(given.get("total_cost") if isinstance(given, dict) else given)  # the first is Perplexity's
    if usage.get("is_byok"):  # with the user's own key at the maker, `cost` is only OpenRouter's fee
        upstream = _amount((usage.get("cost_details") or {}).get("upstream_inference_cost"))
        return None if upstream is None else upstream + (cost or 0.0)
    # OpenRouter's 0 means free. A proxy's may mean that it knows no price, and would switch a cap off.
    return cost if cost or "is_byok" in usage else None


def _amount(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and math.isfinite(value) and value >= 0 else None
