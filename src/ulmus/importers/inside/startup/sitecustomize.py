"""Python imports this as it starts, so the evaluator's subprocesses keep the candidate apart too."""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(__file__)
_hidden = importlib.machinery.PathFinder.find_spec(__name__, [path for path in sys.path if path != _HERE])
if _hidden and _hidden.loader:  # the environment's own
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))

if "ULMUS_EVALUATION" in os.environ:
    try:
        importlib.import_module("ulmus_isolation.loading").join()
    except Exception as error:  # Python would print it, and go on without isolation
        os.write(2, f"Ulmus could not isolate the candidate: {error!r}\n".encode())
        os._exit(1)
