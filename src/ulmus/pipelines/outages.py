"""Telling a service's failure from a candidate's, and waiting for the service to come back."""

import time

from ulmus.core.errors import UlmusError, Warn
from ulmus.core.retrying import PATIENCE
from ulmus.models.hosted.faults import Fault, Kind, fault_in
from ulmus.models.spec import Service
from ulmus.pipelines.tracing.trace import Trace

_PASSING = Kind.BUSY, Kind.DOWN, Kind.USED_UP
_OVERLOADS = 429, 502, 503, 504, 529  # any other error of an untraced service may be the candidate's doing
_REMEDIES = {
    Kind.KEY: "Check the key that the pipeline's client uses",
    Kind.ACCOUNT: "Check the account's credit and rights",
    Kind.MISSING: "Check the name and the address of the model that the pipeline calls",
}
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 15.0  # seconds


def outage_in(trace: Trace, error: BaseException | None) -> Fault | None:
    """The outage that spoiled a rollout, even if its code caught that and gave a score.

    Raises `UlmusError` if a service's answer shows that the setup is broken.
    """
    for fault in trace.faults.values():
        if remedy := _REMEDIES.get(fault.kind):
            said = fault.status if fault.kind == Kind.KEY else fault  # its words may quote part of the key
            raise UlmusError(
                f"A model call in the pipeline was refused ({said!s:.500}). {remedy}, then run again: "
                "finished work is saved."
            )
    if passing := next((one for one in trace.faults.values() if one.kind in _PASSING), None):
        return passing
    raised = fault_in(error) if isinstance(error, Exception) else None
    return raised if raised and raised.status in _OVERLOADS and raised.kind in _PASSING else None


class Outage:
    """One stretch of time in which rollouts fail for no fault of the candidate's."""

    def __init__(self, settings: Service, warn: Warn) -> None:
        self._patience = PATIENCE if settings.patience is None else settings.patience
        self._warn, self._since, self.tries = warn, time.monotonic(), 0

    @property
    def is_past_patience(self) -> bool:
        return bool(self.tries) and time.monotonic() - self._since > self._patience

    def note_progress(self) -> None:
        self._since = time.monotonic()

    def wait(self, fault: Fault) -> None:
        """Wait before the next try. Raises `UlmusError` once the patience is used up."""
        if self.is_past_patience:
            raise UlmusError(
                f"The pipeline has been failing for {self._patience:g} s ({fault!s:.500}). No example was "
                "scored down for that. Mend it, or give `skip_failing` if only some examples fail. Then run "
                "again: finished work is saved."
            )
        if not self.tries:
            self.note_progress()
            self._warn(f"The pipeline failed ({fault!s:.200}). Those examples are tried again.")
        backoff = min(_LONGEST_WAIT, _FIRST_WAIT * 2 ** min(self.tries, 10))
        self.tries += 1
        time.sleep(min(self._patience, max(backoff, fault.retry_after or 0)))
