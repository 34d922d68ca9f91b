"""A candidate, as its scorer sees it."""

import re
from typing import Any

from ulmus.core import bundle
from ulmus.core.clock import Clock
from ulmus.core.errors import CandidateError, UlmusError, failed
from ulmus.core.records import Status
from ulmus.sandbox import plain
from ulmus.sandbox.cell import Cell, blame_a_full_disk, timed_out

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # differs from run to run


class Program:
    """A candidate's source, loaded in a confined process. Its globals last from one call to the next.

    Attributes:
        source: Its text.
        files: Its texts by name. A program of one file has the empty name.
        seconds: How long the last call took, by a clock outside the candidate's process.
    """

    source: str
    files: dict[str, str]
    seconds: float

    def __init__(self, source: str, cell: Cell, clock: Clock, prelude: str, seed: int) -> None:
        self.source, self.files, self.seconds = source, bundle.split(source), 0.0
        self._cell, self._clock = cell, clock
        self._load: list[object] | None = ["load", prelude, self.files, seed]
        self._fatal: Exception | None = None

    @property
    def output(self) -> str:
        """What the candidate has printed so far."""
        try:
            with self._clock.paused():
                return self._cell.output()
        except UlmusError as error:
            self._fatal = self._fatal or error
            raise

    def call(self, name: str, /, *args: object, **kwargs: object) -> Any:
        """Call one of the candidate's functions. Plain data goes in and comes out.

        In a program of several files, `name` is in the first, and "other.name" is in other.py.
        Raises `CandidateError` if the candidate fails. A scorer need not catch that.
        """
        request = plain.dumps(["call", name, list(args), kwargs])
        if self._fatal:
            raise self._fatal
        try:
            if self._load:
                self._exchange(plain.dumps(self._load))
                self._load = None
            return self._exchange(request)
        except CandidateError as error:
            if self._load or error.status != Status.ERROR:
                self._fatal = error
            raise
        except UlmusError as error:
            self._fatal = error
            raise

    def _finish(self) -> None:
        """Raise what the scorer may have swallowed, and refuse calls from now on."""
        fatal, self._fatal = self._fatal, UlmusError("A Program cannot be called after its scorer returns.")
        if fatal:
            raise fatal

    def _exchange(self, request: bytes) -> Any:
        if self._clock.left() <= 0:
            raise timed_out()
        answer = self._cell.exchange(request, self._clock)
        self.seconds = answer.seconds
        try:
            message = plain.loads(answer.message)
        except ValueError:
            message = None
        match message:
            case ["ok", value]:
                return value
            case ["syntax" | "error" | "limit" as status, str(reason)]:
                blame_a_full_disk(reason)
                raise failed(_ADDRESS.sub("", reason), Status(status))
        raise failed("its answer could not be read", Status.CRASH)
