"""A cell is where candidates run, one after another. Each back end of the sandbox provides one."""

import signal
from dataclasses import dataclass
from typing import Protocol

from ulmus.core.errors import CandidateError
from ulmus.core.records import Status
from ulmus.sandbox.limits import MB, Limits


@dataclass(frozen=True)
class Answer:
    message: bytes
    seconds: float


class Cell(Protocol):
    def exchange(self, message: bytes, seconds: float) -> Answer:
        """Give one request to the candidate, starting its process if need be.

        Raises `CandidateError` if that process was lost, and `UlmusError` if the cell itself was.
        """

    def output(self) -> str:
        """What the candidate has printed."""

    def clear(self) -> None:
        """End the candidate and remove all trace of it."""

    def interrupt(self) -> None:
        """End the candidate and the cell. Any thread may call this."""

    def close(self) -> None: ...


def crashed(code: int) -> CandidateError:
    how = f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
    return CandidateError(f"its process {how}", Status.CRASH)


def timed_out() -> CandidateError:
    return CandidateError("it was still running at the deadline", Status.TIMEOUT)


def too_large(limits: Limits) -> CandidateError:
    return CandidateError(f"it returned more than {limits.result / MB:g} MB", Status.LIMIT)
