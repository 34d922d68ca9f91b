"""Make a slow function fast, and keep it right.

ulmus run examples/faster_function.py --budget-time 2m
"""

from random import Random

import ulmus

description = "count_primes(n) returns how many primes are below n. Make it as fast as possible."
seeds = [
    """
def count_primes(n):
    count = 0
    for k in range(2, n):
        is_prime = True
        for d in range(2, k):
            if k % d == 0:
                is_prime = False
        if is_prime:
            count += 1
    return count
"""
]
minimize = True
noisy = True  # the score is a time, so it does not repeat

PRIMES = [k for k in range(2, 3000) if all(k % d for d in range(2, k))]


def seconds(program: ulmus.Program, n: int) -> float:
    """How long it takes to give the right answer."""
    found, right = program.call("count_primes", n), sum(prime < n for prime in PRIMES)
    if found != right:
        raise ulmus.CandidateError(f"count_primes({n}) gave {found!r:.40}, and should give {right}")
    return program.seconds


def score(program: ulmus.Program) -> float:
    for n in (0, 1, 2, 3, 4, 5, 10, 26, 50, 122, 962):  # the edges, and just past the squares of primes
        seconds(program, n)
    # Each call has another input, so that a cache of answers gains nothing.
    return min(seconds(program, n) for n in Random(0).sample(range(1500, 1600), 3))


def held_out(program: ulmus.Program) -> float:
    return seconds(program, 2900)
