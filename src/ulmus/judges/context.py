"""Where a scorer gets its models and further sandboxes: from its run, which logs the calls, if any."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from threading import Event
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ulmus import models
from ulmus.core.errors import UlmusError, failed
from ulmus.core.model import Model, Reply, Request, Role
from ulmus.core.records import Status
from ulmus.models.spec import ModelSpec
from ulmus.sandbox import Limits, Program, open_sandbox

Array = NDArray[np.float64]

_TIMEOUT = 10.0  # seconds for a program, outside a run


class ModelAccess(Protocol):
    """A scorer's access to the run's models and fitted arrays, from whichever process it runs in."""

    def model(self, role: Role, name: str | None) -> Model:
        """With no name, the run's judge."""

    def ask(self, role: Role, model: Model, requests: Sequence[Request]) -> list[Reply]: ...

    def fitted(self, name: str, fit: Callable[[], Array]) -> Array: ...


class Context(ModelAccess, Protocol):
    def program(self, source: str, prelude: str = "") -> contextlib.AbstractContextManager[Program]:
        """In a confined process of its own, and with a time limit of its own."""


_AT: ContextVar[Context | None] = ContextVar("context", default=None)
_RUNS: list[None] = []  # one for each that is going on in this process


@contextlib.contextmanager
def running() -> Iterator[None]:
    _RUNS.append(None)
    try:
        yield
    finally:
        _RUNS.pop()


@contextlib.contextmanager
def entered(context: Context) -> Iterator[None]:
    token = _AT.set(context)
    try:
        yield
    finally:
        _AT.reset(token)


def current() -> Context:
    if context := _AT.get():
        return context
    if _RUNS:
        raise UlmusError(
            "A judge, classifier or embedder was called during a run, but not on a scorer's own thread, so "
            "the call could not be logged. Call it in the scorer itself."
        )
    return _ALONE


def answered(replies: Sequence[Reply]) -> Sequence[Reply]:
    """A text that a model cannot read, or will not, fails the candidate."""
    for reply in replies:
        if reply.finish in ("too_long", "refused"):
            raise failed(f"the judge gave no answer: {reply.text}", Status(reply.finish))
    return replies


class _Alone:
    """For a scorer that is tried by hand. Nothing is logged."""

    def __init__(self) -> None:
        self._fitted: dict[str, Array] = {}

    def model(self, role: Role, name: str | None) -> Model:
        return _loaded(role, name or models.DEFAULT)

    def ask(self, role: Role, model: Model, requests: Sequence[Request]) -> list[Reply]:
        return model.generate(requests, Event())

    def fitted(self, name: str, fit: Callable[[], Array]) -> Array:
        if name not in self._fitted:
            self._fitted[name] = fit()
        return self._fitted[name]

    @contextlib.contextmanager
    def program(self, source: str, prelude: str = "") -> Iterator[Program]:
        with (
            open_sandbox(Limits(), allow_unconfined=False, warn=print) as sandbox,
            sandbox.load(source, timeout=_TIMEOUT, prelude=prelude) as program,
        ):
            yield program


@functools.lru_cache(maxsize=4)
def _loaded(role: Role, name: str) -> Model:
    return models.load_model(ModelSpec.model_validate(name), role=role)


_ALONE = _Alone()
