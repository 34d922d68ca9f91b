"""The embedded engine: transformers loads the network, and a loop of our own decodes with it."""

import os

# OpenMP threads wait for each other by spinning. With evaluators busy on the same cores, the default of
# several milliseconds is spent on threads that are not even running. This is read when torch loads.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
