"""Opening a stored run, of either kind."""

import os
from pathlib import Path

from ulmus.elites.result import ElitesResult
from ulmus.run.header import is_poet
from ulmus.run.log import Log
from ulmus.run.result import Result


def open_run(folder: str | os.PathLike[str]) -> Result:
    """Read the run in a folder, by replaying its log. It needs neither the model nor the task."""
    with Log(Path(folder)) as log:
        if not is_poet(log.header() or ""):
            return ElitesResult(log.folder)
    from ulmus.llm_poet.result import PoetResult

    return PoetResult(log.folder)
