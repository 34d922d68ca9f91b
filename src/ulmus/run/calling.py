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
from ulmus.run.reply_limits import ReplyLimits, higher_limit
from ulmus.run.spending import Shortage, Spending


class Answered(NamedTuple):
    replies: list[Reply]
    save: Callable[[], None]  # logs them. Until then, the log counts their try at the most that it can cost


class Caller:
    """Calls a run's models within its caps. Any number of threads may share it."""

    def __init__(self, log: Log, spending: Spending, warn: Warn) -> None:
        self.log, self.spending, self._warn = log, spending, warn
        self._limits = ReplyLimits(log)
        self._dearest: dict[tuple[str, str], Cost] = {}  # by model and purpose
        self._heard: set[str] = set()  # the models that have a reply in the log
        self._open: set[_Account] = set()
        self._has_told = self._has_given_up = False

    def admit(self, batches: Mapping[tuple[Call, ...], Model]) -> bool | None:
        """Whether all the batches fit the caps, or None until earlier calls have been answered."""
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
        """Whether this is a billed model's first call under a cap, which is sent alone to see its cost."""
        return bool(self.spending.caps) and isinstance(model, BilledModel) and not self._has_heard(call.model)

    def ask(
        self,
        model: Model,
        calls: Sequence[Call],
        cancel: Event,
        is_usable: Callable[[Reply], bool] = lambda reply: False,
    ) -> Answered:
        """Send one call to a hosted model, or a batch to another. `is_usable` judges a cut-off reply."""
        call = calls[0]
        raised = (
            partial(self._at_least_dearest, call) if isinstance(model, BilledModel) else lambda most: most
        )
        account = _Account(self.log, self.spending, call, cancel, raised)
        self._open.add(account)
        try:
            if isinstance(model, BilledModel):
                replies = [self._ask_until_whole(model, call, cancel, account, is_usable)]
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

    @contextlib.contextmanager
    def last_replies(self, *, interrupted: bool, can_save: bool = True) -> Iterator[bool]:
        """Yield whether a closing run should wait for replies. After Ctrl-C, only paid ones are worth it."""
        if self._has_given_up or not can_save or (interrupted and not self.spending.holds_dollars):
            yield False
            return
        if any(account.is_in_flight for account in self._open.copy()) and not self._has_told:
            self._has_told = True
            self._warn("Stopping once the replies on their way are saved. Ctrl-C now gives them up.")
        self._has_given_up = True  # it stays so if a second Ctrl-C ends the wait
        yield True
        self._has_given_up = False

    def _most(self, model: Model, calls: Sequence[Call]) -> Cost:
        if isinstance(model, BilledModel):
            [call] = calls
            return self._at_least_dearest(call, _most_with(model, call, self._limit(model, call)))
        sizes = [(call.request.most_prompt_tokens, call.request.max_tokens) for call in calls]
        return Cost.of_all(Cost(sum(size), model.dollars(*size) or 0.0, calls=1) for size in sizes)

    def _has_heard(self, model: str) -> bool:
        if model not in self._heard and self.log.recent_replies(model):
            self._heard.add(model)
        return model in self._heard

    def _at_least_dearest(self, call: Call, most: Cost) -> Cost:
        """Raise a cost bound to the dearest reply so far, since a service may bill more than it says."""
        if (key := (call.model, call.operator)) not in self._dearest:
            earlier = self.log.recent_replies(call.model) if self.spending.caps else ()
            costs = (reply.cost for purpose, reply in earlier if purpose == call.operator)
            self._dearest.setdefault(key, Cost.highest(Cost(calls=1), *costs))
        return Cost.highest(most, self._dearest[key])

    def _limit(self, model: BilledModel, call: Call) -> int:
        if not self.spending.caps:
            return self._limits.usual(call)
        return self._limits.affordable(
            call, lambda limit: self.spending.could_pay(_most_with(model, call, limit))
        )

    def _ask_until_whole(
        self,
        model: BilledModel,
        call: Call,
        cancel: Event,
        account: "_Account",
        is_usable: Callable[[Reply], bool],
    ) -> Reply:
        """Ask, and ask again with a higher token limit while the reply is lost by being cut off.

        A reply that only a cap cut off is never kept: with a higher cap, it would have been whole.
        """
        while True:
            usual = self._limits.usual(call)
            limit = self._limit(model, call)
            try:
                reply = model.ask(replace(call.request, max_tokens=limit), cancel, account)
            except Shortage:
                if self._limit(model, call) < limit:  # others have spent money meanwhile
                    continue
                raise
            self._dearest[call.model, call.operator] = self._at_least_dearest(call, reply.cost)
            if reply.finish != "length":
                return reply
            # On one's own server nothing is paid, and a limit on what is written saves time.
            matters = model.may_bill or len(without_reasoning(reply.text)) < reply.tokens
            is_lost = reply.only_reasoning or (call.request.chat and matters and not is_usable(reply))
            is_squeezed = limit < usual and reply.tokens > limit / 2
            more = usual if is_squeezed else higher_limit(reply, limit) if is_lost else None
            # If a higher limit could cost no more, it is the model's own limit that cut the reply off.
            if more is None or _most_with(model, call, more) == _most_with(model, call, limit):
                return reply
            self.log.add_cut_off(call, reply, more, account.settle([reply]))
            if self._limits.remember(call, more):
                cause = "had not finished reasoning" if reply.only_reasoning else "was cut off"
                self._warn(
                    f"{call.model} {cause} at {limit:,} tokens. It is asked again, and may write {more:,} "
                    f"from now on.{' A lower --reasoning-effort would cost less.' * reply.only_reasoning}"
                )


def _most_with(model: BilledModel, call: Call, limit: int) -> Cost:
    return model.most(replace(call.request, max_tokens=limit))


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
        """Count what the replies cost, and give the log's row for the try that they answer."""
        self._spending.settle(self, Cost.of_all(reply.cost for reply in replies))
        sent, self._sent = self._sent, None
        return sent

    def close(self) -> None:
        self._spending.settle(self, Cost() if self._sent is None else None)
        self._spending.release(self._call.key)
