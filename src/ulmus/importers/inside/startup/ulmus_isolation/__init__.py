"""Runs a candidate in a process of its own, its host, while an unchanged evaluator loads and calls it.

This is imported in the evaluator's Python, which may be as old as 3.9 and has no Ulmus.
"""
