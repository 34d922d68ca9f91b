"""The second profile: a whole evaluator, with its subprocesses and compilers, on a copy of its folder.

`supervisor.py`, and all that it imports, runs in the evaluator's own interpreter: Python 3.9 or later, with
nothing installed.
"""
