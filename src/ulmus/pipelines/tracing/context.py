"""Which rollout the running code belongs to, on any thread that it starts and in any coroutine."""

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from ulmus.pipelines.tracing.trace import Trace

T = TypeVar("T")

_current = contextvars.ContextVar["Trace | None"]("ulmus_trace", default=None)


def current() -> "Trace | None":
    """A thread that outlives its rollout belongs to none, unless that rollout was given up."""
    trace = _current.get()
    return trace if trace and not trace.has_ended else None


@contextlib.contextmanager
def tracing(trace: "Trace | None") -> Iterator[None]:
    token = _current.set(trace)
    try:
        yield
    finally:
        _current.reset(token)


@functools.cache
def follow_threads() -> None:
    """From now on, work that a rollout gives to another thread belongs to that rollout."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_traced(thread: Any) -> None:
        if trace := current():
            thread.run = functools.partial(_run_in, trace, thread.run)
        start(thread)

    def submit_traced(pool: Any, work: Callable[..., Any], /, *arguments: object, **options: object) -> Any:
        traced = functools.partial(_run_in, trace, work) if (trace := current()) else work
        with tracing(None):  # the pool's threads serve other rollouts too
            return submit(pool, traced, *arguments, **options)

    threading.Thread.start, ThreadPoolExecutor.submit = start_traced, submit_traced  # type: ignore[method-assign,assignment]


def _run_in(trace: "Trace", work: Callable[..., T], /, *arguments: object, **options: object) -> T:
    with tracing(trace):
        return work(*arguments, **options)


def in_a_thread(work: Callable[[], T]) -> Future[T]:
    """Start the work with this context, on a thread that never keeps the process from ending."""
    future, context = Future[T](), contextvars.copy_context()

    def run() -> None:
        future.set_running_or_notify_cancel()
        try:
            future.set_result(context.run(work))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def awaited(work: Awaitable[T], loop: asyncio.AbstractEventLoop | None = None) -> T:
    """Wait for a coroutine. All rollouts share one loop, since an asynchronous client is bound to one."""

    async def caught() -> Callable[[], T]:
        outcome = Future[T]()
        try:
            outcome.set_result(await work)
        except BaseException as error:  # `SystemExit` would end the loop
            outcome.set_exception(error)
        return outcome.result

    with _loop_lock:
        loop = loop or _shared_loop()
    return asyncio.run_coroutine_threadsafe(caught(), loop).result()()


async def off_the_loop(work: Callable[[Callable[[Awaitable[Any]], Any]], T]) -> T:
    """Run blocking work beside the loop. It is given a function that waits for a coroutine on that loop."""
    wait = functools.partial(awaited, loop=asyncio.get_running_loop())
    return await asyncio.wrap_future(in_a_thread(functools.partial(work, wait)))


_loop_lock = threading.Lock()


@functools.cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    with tracing(None):
        threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
