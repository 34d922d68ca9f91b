"""The three ways to name a task: a scoring function, a task file, or a built-in domain."""

import ast
import difflib
import importlib.machinery
import inspect
import os
import sys
import textwrap
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from ulmus import domains
from ulmus.api.fingerprint import fingerprint
from ulmus.api.settings import Names, Settings, tidy, validate
from ulmus.core.errors import UlmusError, UsageError, unknown
from ulmus.core.task import Brief, Language, Task
from ulmus.edits.python import parse
from ulmus.runs.jobs import MAX_GENOME

Scorer = Callable[[Any], Any]


class Definition(BaseModel):
    """What a user says of a task, besides its scorer."""

    seeds: Names = Field(max_length=10_000)
    description: str = ""
    language: Annotated[Language, BeforeValidator(lambda name: str(name).lower())] = "python"
    minimize: bool = False
    noisy: bool = False


@dataclass(frozen=True)
class Source:
    """A task that still needs its options."""

    name: str
    domain: str | None
    options: type[BaseModel]
    build: Callable[[Any], Task]
    given: Mapping[str, Any]  # what its file sets


def find(task: Scorer | str | os.PathLike[str]) -> Source:
    if callable(task):
        return _own(getattr(task, "__name__", "task").strip("<>"), task, {})
    if not isinstance(task, str | os.PathLike):
        raise UsageError("The task should be a scoring function, a task file or the name of a built-in task.")
    if (name := str(task).lower()) in domains.DOMAINS:
        domain = domains.load(name)
        return Source(name, name, domain.Options, domain.task, {})
    path = Path(task)
    if path.suffix.lower() != ".py":
        files = [f"{task}.py"] if os.path.isfile(f"{task}.py") else []
        raise unknown("task", str(task), [*domains.DOMAINS, *files], "Or give a task file that ends in .py.")
    if not path.is_file():
        raise UsageError(f"Unknown task: there is no file {path}.")
    return _from_file(path)


def told() -> Source:
    """A task whose scores are told from outside."""
    return _own("search", None, {})


def _own(name: str, score: Scorer | None, given: Mapping[str, Any]) -> Source:
    if inspect.iscoroutinefunction(score):
        raise UsageError("The scorer is `async`. Make it a plain function; it may call asyncio.run() inside.")
    scorer = fingerprint(score)

    def build(definition: Definition) -> Task:
        seeds = [seed.replace("\r\n", "\n") for seed in definition.seeds]
        if definition.language == "python":  # as written inside an indented string
            seeds = [seed if parse(seed) else textwrap.dedent(seed) for seed in seeds]
        if not seeds or not all(seed.strip() and len(seed) <= MAX_GENOME for seed in seeds):
            raise UsageError(f"Give at least one seed, each of 1 to {MAX_GENOME:,} characters.")
        brief = Brief(definition.language, definition.description, definition.minimize)
        return Task(tuple(dict.fromkeys(seeds)), score, scorer, brief, noisy=definition.noisy)

    return Source(name, None, Definition, build, given)


def _from_file(path: Path) -> Source:
    names = vars(_import(path))
    if not callable(score := names.get("score")):
        raise UsageError(f"{path} defines no scorer. Add `def score(program): ...`.")
    known = {*Definition.model_fields, "measures"}
    data = {
        name: value
        for name, value in names.items()
        if isinstance(value, int | float | str | list | tuple | dict)
    }
    given = {
        tidy(name): value for name, value in names.items() if tidy(name) in known and not callable(value)
    }
    if "seeds" not in given:
        raise UsageError(f'{path} defines no `seeds`. Add `seeds = ["def ..."]`.')

    # A constant that the file itself never reads, and that is named like a setting, was meant as one.
    nodes = ast.walk(ast.parse(path.read_bytes()))
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    for name in sorted(name for name in data.keys() - read if tidy(name) not in known):
        if tidy(name) in Settings.model_fields:
            raise UsageError(
                f"{path} sets {name}, which a task file cannot. Move it to --config, or rename it."
            )
        if near := difflib.get_close_matches(tidy(name), known - given.keys(), n=1, cutoff=0.75):
            raise UsageError(
                f"{path} sets {name}, which nothing reads. Did you mean {near[0]!r}? If not, rename it."
            )
    return _own(path.stem, score, given)


def _import(path: Path) -> ModuleType:
    """Run the task file, which is the user's own and trusted. It can import the files beside it."""
    location = str(path.resolve())
    loader = importlib.machinery.SourceFileLoader("ulmus_task", location)
    module = sys.modules[loader.name] = ModuleType(loader.name)
    module.__file__ = location
    if (folder := os.path.dirname(location)) not in sys.path:
        sys.path.append(folder)
    try:
        exec(loader.source_to_code(path.read_bytes(), location), vars(module))
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == location
        ]
        where = f" on line {lines[-1]}" if lines else ""
        raise UlmusError(
            f"{path} raised {type(error).__name__}{where}: {error}. Mend the task file."
        ) from None
    return module


def check_names(source: Source, given: Mapping[str, Any]) -> None:
    """Refuse unknown or unsound settings, before anything is made."""
    known = [*Settings.model_fields, *source.options.model_fields]
    for name in given:
        if name in ("out", "replay"):
            raise UsageError(f"{name} cannot be set in a file. Give it as --{name}.")
        if name not in known:
            raise unknown("setting", name, known)
    if source.domain is None and "seeds" not in given:
        raise UsageError("Give the seeds to start from: seeds=[...].")
    validate(Settings, given)
    validate(source.options, given)
