"""The part of sampling that goes over a whole vocabulary, which in NumPy would take five passes."""

import numpy as np

from ulmus.models.embedded.native.caching import cached
from ulmus.models.embedded.native.processor import LANES
from ulmus.models.embedded.native.vectors import Floats, add, exp, load, multiply, splat, store, subtract

BLOCK = 256


def weigh(logits: Floats, top: float, temperature: float) -> tuple[Floats, Floats]:
    """Each token's weight, which is 1 for the top logit, and the sum of each block of them.

    The weights are padded with zeros to whole blocks.
    """
    blocks = -(-len(logits) // BLOCK)
    weights, sums = np.empty(blocks * BLOCK, np.float32), np.empty(blocks, np.float32)
    _weigh(np.ascontiguousarray(logits, np.float32), float(top), min(1 / temperature, 1e30), weights, sums)
    return weights, sums


@cached
def _weigh(logits: Floats, top: float, sharpness: float, weights: Floats, sums: Floats) -> None:
    whole, lanes = len(logits) // BLOCK * BLOCK, np.empty(LANES, np.float32)
    for k in range(whole, len(weights)):
        weights[k] = logits[k] if k < len(logits) else -np.inf
    for block in range(len(sums)):
        source, total = logits if block * BLOCK < whole else weights, splat(0)
        for k in range(block * BLOCK, (block + 1) * BLOCK, LANES):
            weight = exp(multiply(subtract(load(source, k), splat(top)), splat(sharpness)))
            store(weights, k, weight)
            total = add(total, weight)
        store(lanes, 0, total)
        sums[block] = lanes.sum()
