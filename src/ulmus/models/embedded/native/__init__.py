"""Llama-style networks on a CPU, in Numba: about twice as fast as the same passes through torch."""
