"""Opening a stored run, of any kind."""

import os
from pathlib import Path

from ulmus.elites.header import PIPELINE, Header
from ulmus.elites.result import ElitesResult
from ulmus.run.header import is_poet
from ulmus.run.log import Log
from ulmus.run.result import Result


def open_run(folder: str | os.PathLike[str]) -> Result:
    """Read the run in a folder, by replaying its log. It needs neither the model nor the task."""
    with Log(Path(folder)) as log:
        is_of_poet = is_poet(log.header() or "")
        if not is_of_poet and Header.read(log).domain != PIPELINE:
            return ElitesResult(log.folder)
    if not is_of_poet:
        from ulmus.pipelines.result import PipelineResult

        return PipelineResult(log.folder)
    from ulmus.llm_poet.result import PoetResult

    return PoetResult(log.folder)
