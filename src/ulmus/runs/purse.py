"""Caps on tokens and dollars. A request is only sent if the most that it can cost still fits."""

from collections.abc import Mapping, Sequence

from ulmus.core.model import Model, Reply
from ulmus.core.records import Tally
from ulmus.runs.log import Call


class Purse:
    def __init__(
        self, spent: Tally, models: Mapping[str, Model], *, tokens: int | None, dollars: float | None
    ) -> None:
        self.spent = {
            "tokens": float(spent.prompt_tokens + spent.reply_tokens),
            "dollars": spent.dollars or 0.0,
        }
        self.caps = {unit: cap for unit, cap in (("tokens", tokens), ("dollars", dollars)) if cap is not None}
        self.owed: dict[int, dict[str, float]] = {}  # the most that each job in flight can cost
        self.short: tuple[str, float] | None = None  # the cap that refused the last cohort, and its need
        self._models = models

    def reserve(self, calls: Sequence[Call]) -> bool:
        if not self.caps or not calls:
            return True
        most = {call.job: self._most(call) for call in calls}
        for unit, cap in self.caps.items():
            need = sum(cost[unit] for cost in (self.owed | most).values())
            if self.spent[unit] + need > cap:
                self.short = unit, need
                return False
        self.owed |= most
        self.short = None
        return True

    def settle(self, calls: Sequence[Call], replies: Sequence[Reply]) -> None:
        for call, reply in zip(calls, replies, strict=True):
            self.owed.pop(call.job, None)
            self.spent["tokens"] += reply.prompt_tokens + reply.tokens
            self.spent["dollars"] += reply.dollars or 0.0

    def _most(self, call: Call) -> dict[str, float]:
        sizes = call.request.most_prompt_tokens, call.request.max_tokens
        return {"tokens": sum(sizes), "dollars": self._models[call.model].dollars(*sizes) or 0.0}
