"""Caps on calls, tokens and dollars. A request is only sent if the most that it can cost still fits."""

import threading
from collections.abc import Iterable, Mapping

from ulmus.core.errors import Stopped
from ulmus.core.model import Cost
from ulmus.run.log import Log

_LOOK = 0.05  # seconds between looks at whether the run is closing


class Shortage(Exception):
    """Raised when a try does not fit the cap in this unit, and never will."""

    def __init__(self, unit: str, need: float) -> None:
        self.unit, self.need = unit, need


class Spending:
    """Counts what a run has spent and holds it to its caps. Any thread may call any method.

    A call is first `admit`ted, which keeps a run from starting jobs that it could not pay for. Each try at
    it then `hold`s its cost, which is what keeps the caps.
    """

    def __init__(
        self, log: Log, *, tokens: int | None = None, dollars: float | None = None, calls: int | None = None
    ) -> None:
        total = log.total(priced=True)
        self.spent = Cost(total.prompt_tokens + total.reply_tokens, total.dollars or 0.0, total.calls)
        self.unanswered = log.unanswered()[1]  # the most that tries with no known bill can have cost
        self.set_aside = Cost()  # for the end of the run
        self.dearest = Cost()  # the most that one call could have cost
        caps = {"tokens": tokens, "dollars": dollars, "calls": calls}
        self.caps = {unit: cap for unit, cap in caps.items() if cap is not None}
        self.short: tuple[str, float] | None = None  # the cap that refused the last calls, and their need
        self._admitted: dict[str, Cost] = {}  # by the key of the call
        self._held: dict[object, Cost] = {}
        self._change = threading.Condition()

    @property
    def counted(self) -> Cost:
        """What the caps count as spent, which includes tries whose bill is not known."""
        return Cost.of_all([self.spent, self.unanswered])

    @property
    def is_busy(self) -> bool:
        return bool(self._admitted)

    @property
    def holds_dollars(self) -> bool:
        """Whether a reply that costs money is on its way."""
        with self._change:
            return any(cost.dollars for cost in self._held.values())

    @property
    def cap_reached(self) -> str | None:
        """The setting of the cap that refused the last calls, if one did."""
        return self.short and f"budget_{self.short[0]}"

    @property
    def refusal(self) -> str:
        """Why a cap is `short`, as part of a sentence."""
        assert self.short is not None
        unit, need = self.short
        amount = "${:.4f}" if unit == "dollars" else f"{{:,.0f}} {unit}"
        size = "" if unit == "calls" else f" may take up to {amount.format(need)}, which"
        why = f"the next request{size} would pass --budget-{unit}"
        if unanswered := self.unanswered._asdict()[unit]:
            why += f". The cap counts {amount.format(unanswered)} for requests whose bill is not known"
        return why

    def could_pay(self, cost: Cost) -> bool:
        """Whether the cost would fit the caps, leaving aside the calls in flight."""
        return self._shortage([cost]) is None

    def admit(self, most: Mapping[str, Cost]) -> bool | None:
        """Admit the calls if they fit the caps. None if they may fit once those in flight are settled."""
        with self._change:
            if shortage := self._shortage((self._admitted | dict(most)).values()):
                if self._admitted:
                    return None
                self.short = shortage
                return False
            self._admitted |= most
            return True

    def hold(self, holder: object, key: str, most: Cost, cancel: threading.Event) -> None:
        """Wait until the try fits beside the others that are held. Raises `Shortage` if it never will."""
        with self._change:
            self._held.pop(holder, None)
            self._admitted[key] = most  # so no new job takes the money that it waits for
            while shortage := self._shortage([*self._held.values(), most]):
                if not self._held:
                    raise Shortage(*shortage)
                if cancel.is_set():
                    raise Stopped
                self._change.wait(_LOOK)
            self._held[holder] = most
            self.dearest = Cost.highest(self.dearest, most)

    def settle(self, holder: object, bill: Cost | None) -> None:
        """End a hold. With no bill, all that was held counts."""
        with self._change:
            held = self._held.pop(holder, Cost())
            if bill is None:
                self.unanswered = Cost.of_all([self.unanswered, held])
            else:
                self.spent = Cost.of_all([self.spent, bill])
            self._change.notify_all()

    def release(self, key: str) -> None:
        """End a call's admission, since no more tries will be made at it."""
        with self._change:
            self._admitted.pop(key, None)

    def _shortage(self, costs: Iterable[Cost]) -> tuple[str, float] | None:
        if not self.caps:
            return None
        need, gone = Cost.of_all(costs)._asdict(), Cost.of_all([self.counted, self.set_aside])._asdict()
        return next(
            ((unit, need[unit]) for unit, cap in self.caps.items() if gone[unit] + need[unit] > cap), None
        )
