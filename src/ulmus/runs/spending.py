"""Caps on tokens and dollars. A request is only sent if the most that it can cost still fits."""

import threading
from collections.abc import Mapping, Sequence

from ulmus.core.model import Model, Reply
from ulmus.core.records import Tally
from ulmus.runs.log import Call


class Spending:
    """Any thread may call any method."""

    def __init__(self, spent: Tally, *, tokens: int | None = None, dollars: float | None = None) -> None:
        self.spent = {
            "tokens": float(spent.prompt_tokens + spent.reply_tokens),
            "dollars": spent.dollars or 0.0,
        }
        self.caps = {unit: cap for unit, cap in (("tokens", tokens), ("dollars", dollars)) if cap is not None}
        self.short: tuple[str, float] | None = None  # the cap that refused the last calls, and their need
        self.set_aside = dict.fromkeys(self.spent, 0.0)  # for the end of the run
        self.dearest = dict.fromkeys(self.spent, 0.0)  # the most that one call could have cost
        self._owed: dict[str, dict[str, float]] = {}  # the most that each call in flight can cost
        self._lock = threading.Lock()

    def reserve(self, calls: Sequence[Call], models: Mapping[str, Model]) -> bool | None:
        """None if they may yet fit, once the calls in flight have cost less than they might."""
        if not self.caps or not calls:
            return True
        most = {call.key: _most(call, models[call.model]) for call in calls}
        with self._lock:
            for unit, cap in self.caps.items():
                need = sum(cost[unit] for cost in (self._owed | most).values())
                if self.spent[unit] + self.set_aside[unit] + need > cap:
                    if self._owed:
                        return None
                    self.short = unit, need
                    return False
            self._owed |= most
            self.dearest = {
                unit: max(cost[unit] for cost in (self.dearest, *most.values())) for unit in self.spent
            }
            return True

    def settle(self, calls: Sequence[Call], replies: Sequence[Reply]) -> None:
        with self._lock:
            for call in calls:
                self._owed.pop(call.key, None)
            for reply in replies:
                self.spent["tokens"] += reply.prompt_tokens + reply.tokens
                self.spent["dollars"] += reply.dollars or 0.0


def _most(call: Call, model: Model) -> dict[str, float]:
    sizes = call.request.most_prompt_tokens, call.request.max_tokens
    return {"tokens": sum(sizes), "dollars": model.dollars(*sizes) or 0.0}
