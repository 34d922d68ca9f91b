"""Doing work again when the machinery under it is lost."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from ulmus.core.errors import Lost

T = TypeVar("T")

PATIENCE = 120.0  # seconds for which a machine or a service may be away, unless the setting says otherwise
_TRIES = 5  # by then, it is the work itself that brings the machinery down


def retried(work: Callable[[], T]) -> T:
    for _ in range(_TRIES - 1):
        with contextlib.suppress(Lost):
            return work()
    return work()
