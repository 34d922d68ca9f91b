"""Making a run's model calls: each try is held against the caps, and logged, before it is sent."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from threading import Event
from typing import NamedTuple

from ulmus.core.errors import Spent, Stopped, Warn
from ulmus.core.model import BilledModel, Cost, Model, Reply
from ulmus.core.reasoning import without_reasoning
from ulmus.run.log import Call, Log
from ulmus.run.room import Rooms, more_room
from ulmus.run.spending import Shortage, Spending


class Answered(NamedTuple):
    replies: list[Reply]
    save: Callable[[], None]  # logs them. Until then, the log counts their try at the most that it can cost


class Caller:
    """Any number of threads may share it."""

    def __init__(self, log: Log, spending: Spending, warn: Warn) -> None:
        self.log, self.spending, self._warn = log, spending, warn
        self._rooms = Rooms(log)
        self._dearest: dict[tuple[str, str], Cost] = {}  # by model and purpose
        self._heard: set[str] = set()  # the models that have a reply in the log
        self._open: set[_Account] = set()
        self._has_told = self._has_given_up = False

    def admit(self, batches: Mapping[tuple[Call, ...], Model]) -> bool | None:
        """Whether they are all within the caps. None if that is not yet known."""
        if not self.spending.caps or not batches:
            return True
        if self.spending.is_busy and any(
            self.goes_alone(model, calls[0]) for calls, model in batches.items()
        ):
            return None
        return self.spending.admit(
            {calls[0].key: self._most(model, calls) for calls, model in batches.items()}
        )

    def goes_alone(self, model: Model, call: Call) -> bool:
        """Under a cap, a model's first call does. It shows what a reply needs, and what it really costs."""
        return bool(self.spending.caps) and isinstance(model, BilledModel) and not self._has_heard(call.model)

    def ask(
        self,
        model: Model,
        calls: Sequence[Call],
        cancel: Event,
        is_usable: Callable[[Reply], bool] = lambda reply: False,
    ) -> Answered:
        """One call for a hosted model, or one batch for another. `is_usable` judges a cut-off reply."""
        call = calls[0]
        raised = (
            partial(self._at_least_dearest, call) if isinstance(model, BilledModel) else lambda most: most
        )
        account = _Account(self.log, self.spending, call, cancel, raised)
        self._open.add(account)
        try:
            if isinstance(model, BilledModel):
                replies = [self._with_enough_room(model, call, cancel, account, is_usable)]
            else:
                account.reserve(self._most(model, calls))
                replies = model.generate([call.request for call in calls], cancel)
            return Answered(replies, partial(self.log.add_replies, calls, replies, account.settle(replies)))
        except Shortage as shortage:
            self.spending.short = shortage.unit, shortage.need
            raise Spent from None
        finally:
            account.close()
            self._open.remove(account)

    def waits_for_replies(self, *, interrupted: bool) -> bool:
        """Whether a closing run should. After Ctrl-C, it waits only for those that cost money."""
        return not self._has_given_up and (not interrupted or self.spending.holds_dollars)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """For a closing run's last replies."""
        if any(account.is_in_flight for account in self._open.copy()) and not self._has_told:
            self._has_told = True
            self._warn("Stopping once the replies on their way are saved. Ctrl-C now gives them up.")
        self._has_given_up = True
        yield
        self._has_given_up = False

    def _most(self, model: Model, calls: Sequence[Call]) -> Cost:
        if isinstance(model, BilledModel):
            [call] = calls
            return self._at_least_dearest(call, _most_with(model, call, self._room(model, call)))
        sizes = [(call.request.most_prompt_tokens, call.request.max_tokens) for call in calls]
        return Cost.of_all(Cost(sum(size), model.dollars(*size) or 0.0) for size in sizes)

    def _has_heard(self, model: str) -> bool:
        if model not in self._heard and self.log.recent_replies(model):
            self._heard.add(model)
        return model in self._heard

    def _at_least_dearest(self, call: Call, most: Cost) -> Cost:
        """A service may bill more than its price, or write more than its limit. Its replies show that."""
        if (key := (call.model, call.operator)) not in self._dearest:
            earlier = self.log.recent_replies(call.model) if self.spending.caps else ()
            costs = (reply.cost for purpose, reply in earlier if purpose == call.operator)
            self._dearest.setdefault(key, Cost.highest(Cost(), *costs))
        return Cost.highest(most, self._dearest[key])

    def _room(self, model: BilledModel, call: Call) -> int:
        if not self.spending.caps:
            return self._rooms.usual(call)
        return self._rooms.affordable(
            call, lambda room: self.spending.could_pay(_most_with(model, call, room))
        )

    def _with_enough_room(
        self,
        model: BilledModel,
        call: Call,
        cancel: Event,
        account: "_Account",
        is_usable: Callable[[Reply], bool],
    ) -> Reply:
        """A reply that only a cap cut off is never kept: with a higher cap, it would have been whole."""
        while True:
            usual = self._rooms.usual(call)
            room = self._room(model, call)
            try:
                reply = model.ask(replace(call.request, max_tokens=room), cancel, account)
            except Shortage:
                if self._room(model, call) < room:  # others have spent money meanwhile
                    continue
                raise
            self._dearest[call.model, call.operator] = self._at_least_dearest(call, reply.cost)
            if reply.finish != "length":
                return reply
            # On one's own server nothing is paid, and a limit on what is written saves time.
            matters = model.may_bill or len(without_reasoning(reply.text)) < reply.tokens
            is_lost = reply.only_reasoning or (call.request.chat and matters and not is_usable(reply))
            is_squeezed = room < usual and reply.tokens > room / 2
            more = usual if is_squeezed else more_room(reply, room) if is_lost else None
            # If more room could cost no more, it is the model's own limit that cut the reply off.
            if more is None or _most_with(model, call, more) == _most_with(model, call, room):
                return reply
            self.log.add_cut_off(call, reply, more, account.settle([reply]))
            if self._rooms.remember(call, more):
                cause = "had not finished reasoning" if reply.only_reasoning else "was cut off"
                self._warn(
                    f"{call.model} {cause} at {room:,} tokens. It is asked again, and may write {more:,} "
                    f"from now on.{' A lower --reasoning-effort would cost less.' * reply.only_reasoning}"
                )


def _most_with(model: BilledModel, call: Call, room: int) -> Cost:
    return model.most(replace(call.request, max_tokens=room))


class _Account:
    """The `Account` of one call, or of one batch. `raised` corrects the most that a try is said to cost."""

    def __init__(
        self, log: Log, spending: Spending, call: Call, cancel: Event, raised: Callable[[Cost], Cost]
    ) -> None:
        self._raised = raised
        self._log, self._spending, self._call, self._cancel = log, spending, call, cancel
        self._most = Cost()
        self._sent: int | None = None  # the log's row for the try in flight

    @property
    def is_in_flight(self) -> bool:
        return self._sent is not None

    def reserve(self, most: Cost) -> None:
        self._most = self._raised(most)
        self._spending.hold(self, self._call.key, self._most, self._cancel)
        if self._cancel.is_set():
            raise Stopped

    def record(self) -> None:
        self._sent = self._log.add_unanswered(self._call, self._most)

    def refund(self) -> None:
        self._log.remove_unanswered(self._sent)
        self._sent = None

    def abandon(self) -> None:
        self._spending.settle(self, None)
        self._sent = None

    def settle(self, replies: Sequence[Reply]) -> int | None:
        """Gives the row of the try that they answer."""
        self._spending.settle(self, Cost.of_all(reply.cost for reply in replies))
        sent, self._sent = self._sent, None
        return sent

    def close(self) -> None:
        self._spending.settle(self, Cost() if self._sent is None else None)
        self._spending.dismiss(self._call.key)
