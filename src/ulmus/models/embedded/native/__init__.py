"""Llama-style networks on a CPU, in Numba. A pass costs torch several times more outside its matrix products."""
