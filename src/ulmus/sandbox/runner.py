"""A runner is where candidates run, one after another. Each back end of the sandbox provides one."""

import errno
import os
import shutil
import signal
import tempfile
from dataclasses import dataclass
from typing import Protocol

from ulmus.core.clock import Clock
from ulmus.core.errors import CandidateError, Lost, UlmusError, failed
from ulmus.core.records import Status
from ulmus.sandbox.limits import MB, Limits

CARRY_ON = ". Nothing is lost: run the same command again, or `ulmus doctor` if this repeats."


@dataclass(frozen=True)
class Answer:
    message: bytes
    seconds: float


class Reusable(Protocol):
    def clear(self) -> None:
        """End the candidate and remove all trace of it."""

    def interrupt(self) -> None:
        """End the candidate and the runner. Any thread may call this."""

    def close(self) -> None: ...


class Runner(Reusable, Protocol):
    def exchange(self, message: bytes, clock: Clock) -> Answer:
        """Give one request to the candidate, starting its process if need be.

        Raises `CandidateError` if that process was lost, and `Lost` if the runner itself was.
        """

    def output(self) -> str:
        """What the candidate has printed."""


def server_stopped(errors: bytes) -> Lost:
    complaint = errors.decode(errors="replace").strip().rpartition("\n")[2]
    return Lost(f"The sandbox's server stopped ({complaint or 'it was killed'}){CARRY_ON}")


def check_state(state: str, detail: str) -> None:
    """Raises what a watchdog has reported, unless the candidate answered."""
    if state == "crash":
        raise crashed(int(detail))
    if state == "timeout":
        raise timed_out()
    if state == "limit":
        raise failed(detail, Status.LIMIT)


def charge(clock: Clock, left: float, took: float) -> None:
    """Take a call's running time from a clock that had `left` before it.

    The clock stands still while the run is suspended, and the candidate does not.
    """
    if (uncounted := clock.left() - (left - took)) > 0:
        clock.spend(uncounted)


def crashed(code: int) -> CandidateError:
    how = f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
    return failed(f"its process {how}", Status.CRASH)


def was_killed(reason: str) -> bool:
    """Whether that is a crash by SIGKILL or SIGTERM, which is also how a machine that goes down ends it."""
    return reason.startswith(("its process was ended by signal 9 ", "its process was ended by signal 15 "))


def timed_out() -> CandidateError:
    return failed("it was still running at the deadline", Status.TIMEOUT)


def too_large(limits: Limits) -> CandidateError:
    return failed(f"it returned more than {limits.result / MB:g} MB", Status.LIMIT)


def blame_a_full_disk(reason: str) -> None:
    folder = tempfile.gettempdir()
    if os.strerror(errno.ENOSPC) in reason and shutil.disk_usage(folder).free < Limits().scratch:
        raise UlmusError(f"The disk that holds {folder} is full. Free some space, then run the same command.")
