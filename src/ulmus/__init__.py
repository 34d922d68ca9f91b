"""Evolution through language models: a seed and a scorer in, a map of good and different solutions out."""

import importlib.util
from typing import TYPE_CHECKING

from ulmus import domains as domains

if TYPE_CHECKING:
    from ulmus.archives.archive import Archive as Archive
    from ulmus.core.errors import CandidateError as CandidateError
    from ulmus.core.errors import UlmusError as UlmusError
    from ulmus.core.model import Reply as Reply
    from ulmus.core.model import Request as Request
    from ulmus.core.operator import Brief as Brief
    from ulmus.core.operator import Operator as Operator
    from ulmus.core.records import Individual as Individual
    from ulmus.core.records import Progress as Progress
    from ulmus.core.records import Score as Score
    from ulmus.domains.domain import Domain as Domain
    from ulmus.edits.answers import child_in as child_in
    from ulmus.elites.run import evolve as evolve
    from ulmus.elites.search import Candidate as Candidate
    from ulmus.elites.search import Search as Search
    from ulmus.judges.classifier import Classifier as Classifier
    from ulmus.judges.embedder import Embedder as Embedder
    from ulmus.judges.judge import Judge as Judge
    from ulmus.llm_poet.gym.acting import load_agent as load_agent
    from ulmus.llm_poet.run import poet as poet
    from ulmus.llm_poet.terrains.gym import VoxelEnv as VoxelEnv
    from ulmus.pipelines.prompt import Prompt as Prompt
    from ulmus.pipelines.result import PipelineResult as PipelineResult
    from ulmus.pipelines.result import TradeOff as TradeOff
    from ulmus.pipelines.run import optimize as optimize
    from ulmus.results import open_run as open_run
    from ulmus.run.result import Result as Result
    from ulmus.sandbox.commands.workspace import Output as Output
    from ulmus.sandbox.program import Program as Program
    from ulmus.sandbox.program import Timing as Timing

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
    "Output": "sandbox.commands.workspace",
    "PipelineResult": "pipelines.result",
    "Program": "sandbox.program",
    "Progress": "core.records",
    "Prompt": "pipelines.prompt",
    "Reply": "core.model",
    "Request": "core.model",
    "Result": "run.result",
    "Score": "core.records",
    "Search": "elites.search",
    "Timing": "sandbox.program",
    "TradeOff": "pipelines.result",
    "UlmusError": "core.errors",
    "VoxelEnv": "llm_poet.terrains.gym",
    "child_in": "edits.answers",
    "evolve": "elites.run",
    "load_agent": "llm_poet.gym.acting",
    "open_run": "results",
    "optimize": "pipelines.run",
    "poet": "llm_poet.run",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)
    if not all(map(importlib.util.find_spec, ("gymnasium", "numba", "scipy"))):
        __all__.remove("VoxelEnv")  # `help(ulmus)` and `import *` work without the extra `simulators`
        __all__.remove("load_agent")

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'ulmus' has no attribute {name!r}")
        return getattr(importlib.import_module(f"ulmus.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
