"""The ways to name a task: a scoring function, a task file, another tool's folder, or a built-in domain."""

import ast
import difflib
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat

from ulmus import domains
from ulmus.api.config import read_config
from ulmus.api.settings import GRANTS, Settings, tidy, validate
from ulmus.api.tasks.built_in import beside, domain_source
from ulmus.api.tasks.fingerprint import described, without_keys
from ulmus.api.tasks.seeds import read_seed
from ulmus.api.tasks.source import TaskSource
from ulmus.api.tasks.task_file import TaskFile
from ulmus.api.tasks.workers import fork_server
from ulmus.core.errors import UsageError, unknown
from ulmus.core.fields import listed, lowered
from ulmus.core.seeding import digest
from ulmus.core.task import Brief, Instruction, Task
from ulmus.domains.domain import Domain
from ulmus.operators import OPERATORS

Scorer = Callable[[Any], Any]

_FUNCTIONS = ("instruction", "held_out")
_PARTS = ("initial_program", "initial", "evaluator", "evaluate", "run_evo")
_INSTEAD = {
    **dict.fromkeys((".yaml", ".yml"), "Settings follow the task, as in: ulmus run prompts --config FILE."),
    **dict.fromkeys(
        (".csv", ".tsv", ".jsonl", ".json"),
        "To find a prompt for a table, put `examples: FILE` in a YAML file: ulmus run prompts --config YAML.",
    ),
}


class Definition(BaseModel):
    """What a user says of a task, besides its scorer."""

    seeds: Annotated[tuple[str | Path | dict[str, str], ...], BeforeValidator(listed)] = Field(
        max_length=10_000
    )
    description: str = ""
    language: Annotated[Literal["python", "text"], BeforeValidator(lowered)] = "python"
    minimize: bool = False
    noisy: bool = False
    stages: tuple[tuple[Scorer, FiniteFloat], ...] = ()  # cheap scorers, each with the score to reach
    instruction: Annotated[Instruction, BeforeValidator(listed)] = ()
    held_out: Scorer | None = None


def find(
    task: Scorer | Domain | str | os.PathLike[str], settings: Mapping[str, Any], config: Path | None = None
) -> tuple[TaskSource, dict[str, Any]]:
    """The task, and the user's settings: those of the file, under those that were given outright."""
    given = {name: value for name, value in settings.items() if value is not None}
    if isinstance(task, type) and issubclass(task, Domain):
        raise UsageError(f"The task should be an object, and not its class: write {task.__name__}().")
    name = lowered(task).replace("_", "-") if isinstance(task, str) else ""
    if isinstance(task, Domain) or name in domains.DOMAINS:
        source = (
            domain_source(type(task), task) if isinstance(task, Domain) else domain_source(domains.load(name))
        )
        return source, (beside(config, read_config(config), source) if config else {}) | given
    if not callable(task) and not isinstance(task, str | os.PathLike):
        raise UsageError(
            "The task should be a scoring function, a task file, a folder or a built-in task's name."
        )
    if not callable(task) and os.path.isdir(task):
        from ulmus.api.peers.folder import open_folder

        return open_folder(Path(task), given, config)
    given = (read_config(config) if config else {}) | given
    if callable(task):
        return _own(getattr(task, "__name__", "task").strip("<>"), task, {}), given
    path = Path(task)
    if (
        path.stem.lower() in _PARTS
        and any(path.parent.glob("initial*"))
        and any(path.parent.glob("evaluat*.py"))
    ):
        raise UsageError(f"{path} is part of a task folder. Give the folder: ulmus run {path.parent}")
    if path.suffix.lower() != ".py":
        files = [f"{task}.py"] if os.path.isfile(f"{task}.py") else []
        advice = "Or give a task file that ends in .py, or the folder of an OpenEvolve or ShinkaEvolve task."
        advice = _INSTEAD.get(path.suffix.lower(), advice)
        raise unknown("task", str(task), [*domains.DOMAINS, *files], advice)
    if not path.is_file():
        raise UsageError(f"Unknown task: there is no file {path}.")
    return _from_file(path), given


def told() -> TaskSource:
    """A task whose scores are told from outside."""
    return _own("search", None, {})


def _own(name: str, score: Scorer | None, given: Mapping[str, Any]) -> TaskSource:
    if inspect.iscoroutinefunction(score):
        raise UsageError("The scorer is `async`. Make it a plain function; it may call asyncio.run() inside.")
    scorer = digest(code := described(score))

    def build(definition: Definition) -> Task:
        language, stages = definition.language, definition.stages
        seeds = tuple(dict.fromkeys(read_seed(seed, language) for seed in definition.seeds))
        if not seeds:
            raise UsageError("Give at least one seed.")
        suffix = ".py" if language == "python" else ".txt"
        brief = Brief(language, definition.description, definition.minimize, filename=f"program{suffix}")
        staged = described(stages)
        return Task(
            seeds,
            score,
            digest(scorer, digest(staged)) if stages else scorer,
            replace(brief, instruction=definition.instruction),
            noisy=definition.noisy,
            stages=stages,
            suffix=suffix,
            held_out=definition.held_out,
            is_own=True,
            keyless_fingerprint=without_keys([code, staged]),
        )

    return TaskSource(name, None, Definition, build, given)


def _from_file(path: Path) -> TaskSource:
    file = TaskFile(path)
    names = vars(file.module)
    if not callable(score := names.get("score")):
        raise UsageError(f"{path} defines no scorer. Add `def score(program): ...`.")
    known = {*Definition.model_fields, "measures"}
    data = {
        name: value
        for name, value in names.items()
        if isinstance(value, int | float | str | list | tuple | dict)
        or (inspect.isfunction(value) and difflib.get_close_matches(tidy(name), _FUNCTIONS, cutoff=0.85))
    }
    given = {
        tidy(name): value
        for name, value in names.items()
        if tidy(name) in known and (not callable(value) or tidy(name) in _FUNCTIONS)
    }
    if "seeds" not in given:
        raise UsageError(f'{path} defines no `seeds`. Add `seeds = ["def ..."]`.')
    if isinstance(seeds := listed(given["seeds"]), list | tuple):
        given["seeds"] = [path.resolve().parent / one if isinstance(one, Path) else one for one in seeds]

    # A constant that the file itself never reads, and that is named like a setting, was meant as one.
    nodes = ast.walk(ast.parse(file.recipe.source))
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
    file.prepare_workers(fork_server)
    return replace(_own(path.stem, score, given), file=file, loaded=file.used)


def check_names(source: TaskSource, given: Mapping[str, Any]) -> None:
    """Refuse unknown or unsound settings, before anything is made."""
    known = [*Settings.model_fields, *source.options.model_fields]
    for name in given:
        if name in ("out", "replay"):
            raise UsageError(f"{name} cannot be set in a file. Give it as --{name}.")
        if name == "api_key":
            raise UsageError(
                "api_key is not a setting. Put the key in a variable, and name that in api_key_env."
            )
        if name in GRANTS and name != "python" and not source.evaluator:
            raise UsageError(
                f"{name} is for the evaluator of a task folder. This task's scorer is not confined, "
                "so it needs no grant, and its candidates get none."
            )
        if name not in known:
            raise unknown("setting", name, known)
    if source.options is Definition and "seeds" not in given:
        raise UsageError("Give the seeds to start from: seeds=[...].")
    for operator in validate(Settings, given).operator:
        if operator not in (*OPERATORS, *source.operators):
            raise unknown("operator", operator, {*OPERATORS, *source.operators})
    source.chosen(given)
