"""Randomness and fingerprints that depend on their arguments alone, never on order or time."""

import hashlib
import json
from random import Random


def digest(*parts: object) -> str:
    """A stable 128-bit hash of JSON values, in hexadecimal."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def stream(seed: int, job: int, purpose: str) -> Random:
    """The random numbers of one job for one purpose."""
    return Random(int(digest(seed, job, purpose), 16))
