"""Sharing one compiled function among threads, which all run it and divide each of its loops among them.

A thread waits for tasks that others have begun, and never for a thread as such. So a helper that starts late,
or whose core an evaluator has taken, holds nobody up: the others do its share. With OpenMP, each of the
hundreds of loops in a pass would wait for it.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config

from ulmus.models.embedded.native.processor import HAS_AVX2
from ulmus.models.embedded.native.vectors import address, compiled, intrinsic
from ulmus.models.embedded.pieces import Indices

# The counters that all threads share, and one thread's own notes. Tasks are numbered on from loop to loop.
# Each thread has a run of a loop's tasks, and a counter for it. A last one counts the tasks that have ended.
Team = tuple[Indices, Indices]
_NUMBER, _EARLIER_TASKS = range(2)

_MOST_THREADS = 32  # each takes some 20 µs to start, in every pass
_APART = 16  # counters, so that no two share a pair of cache lines
_SPINS = 10_000  # about 0.2 ms, which is longer than most tasks


class Threads:
    def __init__(self) -> None:
        self.count: int = min(vars(config)["NUMBA_NUM_THREADS"], _MOST_THREADS)
        self._helpers = ThreadPoolExecutor(self.count, "ulmus-kernel")

    def run(self, function: Callable[..., None], *arguments: object) -> None:
        """Call `function(team, *arguments)` on every thread. It may write only in a task, and not raise."""
        counters = np.zeros((self.count + 1, _APART), np.int64)
        own, *others = ((counters, np.array([n, 0], np.int64)) for n in range(self.count))
        helping = []
        try:
            for team in others:
                helping.append(self._helpers.submit(function, team, *arguments))
            function(own, *arguments)
        except (
            BaseException
        ):  # such as Ctrl-C. Without this thread, the helpers would write into the next pass
            wait(helping)
            raise


@compiled
def thread_number(team: Team) -> Any:
    return team[1][_NUMBER]


@compiled
def shared_range(team: Team, count: int) -> Iterator[int]:
    """The tasks of `range(count)` that fall to this thread. It stops once all have ended, on any thread.

    A thread takes its own run in order, so that it reads memory in order. Then it helps with the others.
    """
    counters, own = team
    threads, earlier, taken = len(counters) - 1, own[_EARLIER_TASKS], 0
    for turn in range(threads):
        run = (own[_NUMBER] + turn) % threads
        start, stop = -(-count * run // threads), -(-count * (run + 1) // threads)
        while True:
            seen = _read(counters, run * _APART)
            task = max(seen - earlier, start)
            if task >= stop:
                break
            if _replace(counters, run * _APART, seen, earlier + task + 1):
                taken += 1
                yield task
    if taken:
        _increase(counters, threads * _APART, taken)
    own[_EARLIER_TASKS] = earlier + count
    spins = 0
    while _read(counters, threads * _APART) < earlier + count:
        spins += 1
        if spins < _SPINS:
            _pause()
        else:  # a thread has lost its core in the middle of a task, and can have this one
            _sleep()


@intrinsic
def _read(typing: Any, array: Any, index: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counter = address(context, builder, signature, arguments)
        return builder.load_atomic(counter, "acquire", 8, typ=ir.IntType(64))

    return types.int64(array, types.intp), code


@intrinsic
def _replace(typing: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    """Set an entry to `new` if it is still `old`, and say whether it was."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counter = address(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(counter, *arguments[2:], "acq_rel", "acquire"), 1)

    return types.boolean(array, types.intp, types.int64, types.int64), code


@intrinsic
def _increase(typing: Any, array: Any, index: Any, amount: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.atomic_rmw("add", address(context, builder, signature, arguments), arguments[2], "acq_rel")

    return types.void(array, types.intp, types.int64), code


def _procedure(name: str | None, *numbers: int) -> Any:
    """A call of a C function, or of one of LLVM's, whose result is of no use."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if name:
            kind = ir.FunctionType(ir.VoidType(), [cgutils.int32_t] * len(numbers))
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            builder.call(function, list(map(cgutils.int32_t, numbers)))

    return intrinsic(lambda typing: (types.void(), code))


_pause = _procedure("llvm.x86.sse2.pause" if HAS_AVX2 else None)
_sleep = _procedure("Sleep", 0) if sys.platform == "win32" else _procedure("usleep", 20)
