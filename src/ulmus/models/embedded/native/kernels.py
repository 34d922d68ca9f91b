"""The small steps of a Llama-style network, in float32, each for one token."""

import math

import numpy as np

from ulmus.models.embedded.native.processor import LANES
from ulmus.models.embedded.native.vectors import (
    Floats,
    add,
    compiled,
    compiled_sum,
    divide,
    exp,
    load,
    multiply,
    splat,
    store,
    subtract,
)


@compiled_sum
def sum_of_squares(x: Floats) -> np.float32:
    squares = np.float32(0)
    for k in range(len(x)):
        squares += x[k] * x[k]
    return squares


@compiled
def normalise(x: Floats, gain: Floats, epsilon: float, out: Floats) -> None:
    scale = splat(1 / math.sqrt(sum_of_squares(x) / len(x) + epsilon))
    for k in range(0, len(x), LANES):
        store(out, k, multiply(multiply(load(x, k), scale), load(gain, k)))


@compiled
def add_bias(x: Floats, bias: Floats) -> None:
    for k in range(0, len(bias), LANES):
        store(x, k, add(load(x, k), load(bias, k)))


@compiled
def rotate(head: Floats, rotation: Floats, factor: float) -> None:
    """Give a query or a key its position, and scale it. `rotation` has the cosines, then the sines."""
    half, scale = len(head) // 2, splat(factor)
    for k in range(0, half, LANES):
        cos, sin, a, b = load(rotation, k), load(rotation, half + k), load(head, k), load(head, half + k)
        store(head, k, multiply(scale, subtract(multiply(a, cos), multiply(b, sin))))
        store(head, half + k, multiply(scale, add(multiply(b, cos), multiply(a, sin))))


@compiled
def gate(both: Floats, out: Floats) -> None:
    """SwiGLU: the first half gates the second."""
    for k in range(0, len(out), LANES):
        opening, value = load(both, k), load(both, len(out) + k)
        opened = divide(opening, add(splat(1), exp(subtract(splat(0), opening))))
        store(out, k, multiply(opened, value))
