"""Evolution through language models: a seed and a scorer in, a map of good and different solutions out."""

import importlib.util
from typing import TYPE_CHECKING

from ulmus import domains as domains

if TYPE_CHECKING:
    from ulmus.archives.archive import Archive
    from ulmus.core.errors import CandidateError, UlmusError
    from ulmus.core.model import Reply, Request
    from ulmus.core.operator import Brief, Operator
    from ulmus.core.records import Individual, Progress, Score
    from ulmus.domains.domain import Domain
    from ulmus.edits.answers import child_in
    from ulmus.elites.run import evolve
    from ulmus.elites.search import Candidate, Search
    from ulmus.judges.classifier import Classifier
    from ulmus.judges.embedder import Embedder
    from ulmus.judges.judge import Judge
    from ulmus.llm_poet.run import poet
    from ulmus.llm_poet.terrains.gym import VoxelEnv
    from ulmus.results import open_run
    from ulmus.run.result import Result
    from ulmus.sandbox.program import Program, Timing

__all__ = [
    "Archive",
    "Brief",
    "Candidate",
    "CandidateError",
    "Classifier",
    "Domain",
    "Embedder",
    "Individual",
    "Judge",
    "Operator",
    "Program",
    "Progress",
    "Reply",
    "Request",
    "Result",
    "Score",
    "Search",
    "Timing",
    "UlmusError",
    "VoxelEnv",
    "child_in",
    "evolve",
    "open_run",
    "poet",
]
if not all(map(importlib.util.find_spec, ("gymnasium", "numba", "scipy"))):
    __all__.remove("VoxelEnv")  # `help(ulmus)` and `import *` work without the extra `simulators`

# Each name is imported when it is first used, so that `import ulmus` is instant.
_HOMES = {
    "Archive": "archives.archive",
    "Brief": "core.operator",
    "Candidate": "elites.search",
    "CandidateError": "core.errors",
    "Classifier": "judges.classifier",
    "Domain": "domains.domain",
    "Embedder": "judges.embedder",
    "Individual": "core.records",
    "Judge": "judges.judge",
    "Operator": "core.operator",
    "Program": "sandbox.program",
    "Progress": "core.records",
    "Reply": "core.model",
    "Request": "core.model",
    "Result": "run.result",
    "Score": "core.records",
    "Search": "elites.search",
    "Timing": "sandbox.program",
    "UlmusError": "core.errors",
    "VoxelEnv": "llm_poet.terrains.gym",
    "child_in": "edits.answers",
    "evolve": "elites.run",
    "open_run": "results",
    "poet": "llm_poet.run",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'ulmus' has no attribute {name!r}")
        return getattr(importlib.import_module(f"ulmus.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
