"""Prints the percentage of requests that the cache answers, for made-up traffic with this random seed."""

import random
import sys

from cache import Cache

rng = random.Random(int(sys.argv[1]))
sizes = [1 + int(rng.lognormvariate(2, 1)) for _ in range(1000)]
cache, hits = Cache(capacity=600), 0
for hour in range(5):  # other files become popular each hour
    for rank in rng.choices(range(500), [1 / (1 + rank) for rank in range(500)], k=1000):
        hits += cache.request(name := rank + 100 * hour, sizes[name])
print(hits / 50)
