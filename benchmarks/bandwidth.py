"""How long the weights take merely to read, which no decoder of one sample can beat."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import numpy as np


def share(weights: Sequence[np.ndarray], threads: int, write: Callable[[], float]) -> dict[str, float]:
    """The bytes a second of plain reading, and the share of that at which one sample goes through them.

    `write` gives tokens a second. The two take turns, since a virtual machine's bandwidth keeps changing.
    """
    words = [array.reshape(-1)[: array.size // 8 * 8].view(np.uint64) for array in weights]
    parts = list(zip(*(np.array_split(array, threads) for array in words), strict=True))
    with ThreadPoolExecutor(threads) as pool:

        def read() -> float:
            started = time.perf_counter()
            list(pool.map(lambda own: [part.max() for _ in range(4) for part in own], parts))
            return 4 / (time.perf_counter() - started)

        read()
        rounds = [(read(), write(), read()) for _ in range(7)]
    return {
        "bandwidth": median(before for before, _, _ in rounds) * sum(array.nbytes for array in words),
        "share": median(2 * tokens / (before + after) for before, tokens, after in rounds),
    }
