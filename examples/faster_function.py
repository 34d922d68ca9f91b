"""Make a slow function fast, and keep it right.

ulmus run examples/faster_function.py --budget-time 2m
"""

from bisect import bisect_left
from math import isqrt
from random import SystemRandom

import numpy as np

import ulmus

description = (
    "count_primes(n) returns how many primes are below n. Make it as fast as possible. "
    "Each call is timed in a new process, together with all that the program does as it loads."
)
seeds = [
    """
def count_primes(n):
    count = 0
    for k in range(2, n):
        if all(k % d for d in range(2, int(k**0.5) + 1)):
            count += 1
    return count
"""
]
minimize = True
noisy = True  # the score is a time, so it does not repeat


def primes_below(limit: int) -> list[int]:
    numbers = np.arange(2, limit)
    for divisor in range(2, isqrt(limit) + 1):
        numbers = numbers[(numbers == divisor) | (numbers % divisor != 0)]
    return numbers.tolist()


PRIMES = primes_below(200_000)


def check(n: int, found: object) -> None:
    if found != (right := bisect_left(PRIMES, n)):
        raise ulmus.CandidateError(f"count_primes({n}) gave {found!r:.40}, and should give {right}")


def seconds(program: ulmus.Program, least: int) -> float:
    """The best of three times. The inputs are new each time, so answers cannot be written into the source."""
    times = []
    for n in SystemRandom().sample(range(least, least + 1000), 3):
        timing = program.time("count_primes", n)
        check(n, timing.value)
        times.append(timing.seconds)
    return min(times)


def score(program: ulmus.Program) -> float:
    for n in (0, 1, 2, 3, 4, 5, 10, 26, 50, 122, 962):  # the edges, and just past the squares of primes
        check(n, program.call("count_primes", n))
    return seconds(program, 73_000)


def held_out(program: ulmus.Program) -> float:
    """Another size, which a program that suits only the scorer's will fail or be slow at."""
    return seconds(program, 167_000)
