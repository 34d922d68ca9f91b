"""The benchmarks of OpenELM's Table 1: how often an operator and a model fix a bug."""
