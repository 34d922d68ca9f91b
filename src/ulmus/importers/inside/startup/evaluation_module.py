"""Loads an OpenEvolve evaluator under the module name it has in that tool, for the processes it spawns."""

import json as _json
import os as _os

__file__ = _json.loads(_os.environ["ULMUS_EVALUATION"])["evaluator"]
__package__ = _json.loads(_os.environ["ULMUS_EVALUATION"])["package"]
with open(__file__, "rb") as _file:
    exec(compile(_file.read(), __file__, "exec"), globals())
