"""Putting a few requests to a model and waiting for all, with each reply logged as it arrives."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from ulmus.core.model import Model, Reply
from ulmus.runs.log import Call, Log

_AT_ONCE = 32


def ask(model: Model, calls: Sequence[Call], log: Log) -> list[Reply]:
    cancel = Event()

    def answer(batch: Sequence[Call]) -> list[Reply]:
        if (replies := log.replies(batch)) is None:
            log.add_replies(batch, replies := model.generate([call.request for call in batch], cancel))
        return replies

    size = 1 if model.hosted else model.batch
    batches = [calls[start : start + size] for start in range(0, len(calls), size)]
    if not model.hosted:
        return [reply for batch in batches for reply in answer(batch)]
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        return [reply for [reply] in pool.map(answer, batches)]
    except KeyboardInterrupt:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    except Exception:  # replies that are on their way are paid for
        cancel.set()
        pool.shutdown(cancel_futures=True)
        raise
    finally:
        cancel.set()
        pool.shutdown(wait=False)
