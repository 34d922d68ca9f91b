"""Opening a stored run, of any kind."""

import os
from pathlib import Path

from ulmus.elites.header import PIPELINE, Header
from ulmus.elites.result import ElitesResult
from ulmus.pipelines.result import PipelineResult
from ulmus.run.header import is_poet
from ulmus.run.log import Log
from ulmus.run.result import Result


def open_run(folder: str | os.PathLike[str]) -> Result:
    """Read the run in a folder, by replaying its log. It needs neither the model nor the task."""
    with Log(Path(folder)) as log:
        if not is_poet(log.header() or ""):
            return (PipelineResult if Header.read(log).domain == PIPELINE else ElitesResult)(log.folder)
    from ulmus.llm_poet.result import PoetResult

    return PoetResult(log.folder)
