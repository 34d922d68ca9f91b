"""Sending one body to a service, again and again through overload, outages and usage limits."""

import itertools
import math
import random
import time
from threading import Event
from typing import Any

from ulmus.core import secrets
from ulmus.core.errors import Stopped, UlmusError, Warn
from ulmus.core.model import Account, Cost
from ulmus.core.retrying import PATIENCE
from ulmus.models.hosted.api import REQUEST_TIMEOUT, Answer, Api
from ulmus.models.hosted.faults import Declined, Fault, Kind, fault_in
from ulmus.models.hosted.gate import Gate
from ulmus.models.spec import ModelSpec

SKIP_ADVICE = " (or give --skip-failing, if it is only some prompts that fail)"

_FIRST_CONTACT = 15.0  # an address that has never answered is more likely wrong than down
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 15.0
_LONGEST_ASKED = 600.0  # a longer Retry-After is only waited for with that much patience
_USED_UP_WAIT, _LONGEST_USED_UP_WAIT = 300.0, 1800.0  # between tries, while a subscription is at its limit
_OVERFLOWS = 3  # of a shared cache by a request that is alone, after which it is that request's fault
_LOSSES, _LOSS_BACKOFF = 4, 16  # tries that may be billed are few, and far apart
_WORKED = 10.0  # seconds, after which a server's error may have come behind a model's work


class Sender:
    """Any number of threads may send at once. `warn` is given what follows the model's name."""

    def __init__(self, spec: ModelSpec, api: Api, warn: Warn, *, may_bill: bool) -> None:
        self._name, self._api, self._warn, self._may_bill = spec.name, api, warn, may_bill
        self._patience, self._skips = spec.patience, spec.skip_failing
        self._gate = Gate(spec.concurrency or 1024)
        self._timeout = spec.request_timeout or REQUEST_TIMEOUT
        self._has_overflowed = False
        self._told_at = self._paused_until = -math.inf

    @property
    def has_been_answered(self) -> bool:
        return self._gate.answered_at is not None

    def fatal(self, what: str, remedy: str) -> UlmusError:
        return UlmusError(
            f"{self._name} {secrets.masked(what)[:700]}. {remedy}, then run again: finished work is saved."
        )

    def send(self, body: dict[str, Any], most: Cost, cancel: Event, account: Account) -> Answer:
        """Try again through overload and outages, for as long as there is patience."""
        since, overflows, losses = None, 0, 0
        for attempt in itertools.count():
            account.reserve(most)
            with self._gate.entered(cancel) as has_been_alone:
                account.record()
                sent_at = time.monotonic()
                outcome = self._try(body, sent_at, account)
                was_alone = has_been_alone()
            if isinstance(outcome, Declined):
                continue
            if isinstance(outcome, Answer) or outcome.kind not in (Kind.BUSY, Kind.DOWN, Kind.USED_UP):
                break
            if outcome.kind == Kind.USED_UP:
                since = None
                self._pause(outcome, sent_at)
                continue
            if outcome.is_cache_full:
                since, overflows = None, overflows + was_alone
                self._make_room(outcome, overflows)
                continue
            since = since or time.monotonic()
            # Chance keeps the threads from all coming back at once. It decides nothing in the run.
            backoff = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(attempt, 10)) * random.uniform(0.75, 1.25)
            if outcome.may_be_billed and self._may_bill:
                backoff, losses = _FIRST_WAIT * _LOSS_BACKOFF**losses, losses + 1
            if outcome.kind == Kind.BUSY or outcome.retry_after:
                self._gate.overloaded(sent_at, outcome.retry_after or 0.0)
            wait = self._wait(outcome, since, backoff, is_last=losses >= _LOSSES)
            if wait is None:
                outcome = Answer(f"the service failed on this request alone ({outcome})", "refused", 0, 0)
                break
            if cancel.wait(wait):
                raise Stopped
        if isinstance(outcome, Fault):
            raise outcome
        return outcome

    def _try(self, body: dict[str, Any], sent_at: float, account: Account) -> Answer | Fault:
        timeout = self._timeout
        try:
            answer = self._api.send(body, timeout)
        except UlmusError:
            account.refund()
            raise
        except Exception as error:
            if not (fault := fault_in(error)):
                raise self.fatal(f"raised {type(error).__name__}: {error}", "Mend that") from None
            is_late_error = (fault.status or 0) >= 500 and time.monotonic() - sent_at > _WORKED
            fault.may_be_billed |= is_late_error
            (account.abandon if fault.may_be_billed else account.refund)()
            if fault.timed_out and fault.may_be_billed and self._may_bill:
                self._allow_more_silence(timeout)
            return fault
        if answer.tokens is None and answer.dollars is None and self._may_bill:
            account.abandon()  # its length says nothing of reasoning that was not shown
        self._gate.answered(sent_at)
        return answer

    def _allow_more_silence(self, timeout: float) -> None:
        """A model that reasons in silence would be paid for each try, and never be heard."""
        if self._timeout < (longer := min(REQUEST_TIMEOUT, 4 * timeout)):
            self._timeout = longer
            self._warn(
                f"was silent for {timeout:g} s, and may bill that request. From now on it has {longer:g} s"
            )

    def _pause(self, fault: Fault, sent_at: float) -> None:
        """A rejected try costs nothing, so one is made now and then: the user may have bought more."""
        now, wait = time.monotonic(), fault.retry_after or _USED_UP_WAIT
        self._gate.overloaded(sent_at, min(wait, _LONGEST_USED_UP_WAIT))
        if now >= self._paused_until:
            self._paused_until = now + wait
            end = time.strftime("%a %H:%M", time.localtime(time.time() + wait))
            self._warn(
                f"has reached its usage limit ({secrets.masked(fault.message):.200}). The run is paused, and "
                f"{'goes on' if fault.retry_after else 'tries again'} at {end}. You can also stop it with "
                "Ctrl-C, and run the same command later"
            )

    def _make_room(self, fault: Fault, overflows: int) -> None:
        """The server is well, so patience does not run out. The request has failed alone so many times."""
        if overflows >= _OVERFLOWS:
            raise Fault(
                413, "the prompt and its reply overflow the server's context, with no other in flight"
            )
        self._gate.overflowed(_FIRST_WAIT * 2**overflows)
        if not self._has_overflowed:
            self._has_overflowed = True
            self._warn(
                f"has too little context for all its slots ({secrets.masked(fault.message):.200}), so fewer "
                "requests are sent at once. A higher --ctx-size for the server would be faster"
            )

    def _wait(self, fault: Fault, since: float, backoff: float, *, is_last: bool) -> float | None:
        """Seconds until the next try, or None if the service is well and this request alone never passes."""
        answered_at, now = self._gate.answered_at, time.monotonic()
        patience = self._patience
        if patience is None:
            unknown = answered_at is None and fault.status is None and not fault.timed_out
            patience = _FIRST_CONTACT if unknown else PATIENCE
        if (fault.retry_after or 0) > max(patience, _LONGEST_ASKED):
            raise self.fatal(f"asks for a pause of {fault.retry_after:.0f} s ({fault})", "Wait that long")
        left = patience - (now - max(since, answered_at or 0.0))
        if left <= 0 or is_last:
            its_own = fault.status == 500 or fault.timed_out or is_last  # which one prompt can cause
            if its_own and (self._skips or self._gate.well_at > since):
                return None
            if is_last:
                raise self.fatal(
                    f"lost {_LOSSES} tries at a request, which it may bill, at {self._api.address} ({fault})",
                    "Check the service and any proxy in between" + SKIP_ADVICE,
                )
            raise self.fatal(
                f"has failed for {now - since:.0f} s at {self._api.address} ({fault})",
                "Check the address and the service, or raise the setting patience" + SKIP_ADVICE * its_own,
            )
        if now - since > 3 and now - self._told_at > 60:
            self._told_at = now
            self._warn(
                f"is failing ({secrets.masked(str(fault))[:200]}). Trying again for up to {left:.0f} s"
            )
        return max(min(backoff, left), fault.retry_after or 0.0)
