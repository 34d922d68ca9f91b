"""The evaluator sandbox: runs a task folder's evaluator, with its subprocesses, on a copy of the folder.

`supervisor.py`, and all that it imports, runs in the evaluator's own interpreter: Python 3.9 or later, with
nothing installed.
"""
