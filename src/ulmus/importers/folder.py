"""Recognises a task folder of OpenEvolve or ShinkaEvolve, and makes a `TaskSource` of it."""

import hashlib
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from ulmus.core import bundle
from ulmus.core.errors import UsageError
from ulmus.core.fields import listed
from ulmus.core.operator import Brief
from ulmus.core.seeding import digest
from ulmus.core.task import Instruction, Task
from ulmus.edits.languages import language_of_file
from ulmus.edits.python import code_of
from ulmus.importers import openevolve, shinka
from ulmus.importers.evaluator import Folder, FolderEvaluator
from ulmus.importers.held_out import TwoEvaluators
from ulmus.importers.layout import file_in, find_evaluator, find_program, held_out_names
from ulmus.importers.translation import names_of_files, plain_name
from ulmus.run.config import read_config, read_yaml
from ulmus.run.settings import Text, tidy, validate
from ulmus.run.written_files import content_hash
from ulmus.tasks.seeds import read_seed
from ulmus.tasks.settings import OWN_LIMITS
from ulmus.tasks.source import TaskSource

_SECTIONS = openevolve.SECTIONS | shinka.SECTIONS


class Options(BaseModel):
    description: str = ""
    instruction: Annotated[Instruction, BeforeValidator(listed)] = ()
    minimize: bool = False
    noisy: bool = False
    program_file: Text | None = None  # for a folder in which these two cannot be told by their names
    evaluator_file: Text | None = None
    held_out: Text | None = None  # a second evaluator, for the seed and the best at the end
    held_out_files: Annotated[tuple[Text, ...], BeforeValidator(listed)] = ()  # what only that one may read


def open_folder(
    path: Path, given: Mapping[str, Any], config: Path | None, run_settings: type[BaseModel]
) -> tuple[TaskSource, dict[str, Any]]:
    """Return a folder's task and settings. A --config with the other tool's settings replaces the folder's.

    `run_settings` is the class of the run's settings, which the other tool's are translated into.
    """
    theirs = None
    values = read_yaml(config)[0] if config else {}
    if config and not _SECTIONS.isdisjoint(map(plain_name, values)):
        known = {*run_settings.model_fields, *Options.model_fields}
        theirs = config, {name: value for name, value in values.items() if tidy(name) not in known}
        settings = {tidy(name): value for name, value in values.items() if tidy(name) in known}
    else:
        settings = read_config(config) if config else {}
    settings = {name: value for name, value in settings.items() if value is not None} | dict(given)
    options = validate(Options, ({} if theirs else _own_names(path)) | settings)

    second = file_in(path, options.held_out, "held_out") if options.held_out else None
    evaluator = find_evaluator(path, options.evaluator_file, second)
    is_shinka = b"--results_dir" in evaluator.read_bytes() or evaluator.stem.lower() == "evaluate"
    is_shinka &= evaluator.stem.lower() != "evaluator"
    ours = (shinka if is_shinka else openevolve).translate(path, theirs, run_settings)
    if evaluator.parent != path and (evaluator.parent / "evaluate.sh").is_file() and not is_shinka:
        # SkyDiscover runs such a folder as a container, which starts in it and has no stages.
        ours.harness |= {"thresholds": None, "starts_beside_itself": True}
    if ours.has_unread_cap and "budget_dollars" not in settings:
        raise UsageError(
            f"The script in {path} sets max_api_costs in a way that cannot be read without running it. "
            "Give the cap as --budget-dollars, or `none`."
        )
    program = find_program(path, options.program_file, ours)
    seed = read_seed(program, "")
    suffix = Path(next(iter(bundle.spans(seed))) or program).suffix
    if (written := ours.harness.pop("suffix", None)) not in (None, ".py"):  # which is that tool's default
        suffix = "." + re.sub(r"\W", "", written)
    language = language_of_file(f"program{suffix}")
    if ours.settings.get("max_length", len(seed)) < len(seed):
        ours.warnings.append(
            f"max_code_length is not honoured: the seed itself has {len(seed):,} characters."
        )
        del ours.settings["max_length"]
    place, name = path.resolve(), evaluator.relative_to(path).as_posix()
    hashed_apart = [evaluator, program, *([] if ours.has_task_settings else ours.files)]
    not_data = [os.path.abspath(place / os.path.relpath(file, path)) for file in hashed_apart]
    hidden = held_out_names(path, second, options.held_out_files, [evaluator, program])
    folder = Folder(place, str(place), name, suffix, ours.harness, ours.keys, not_data, hidden)
    harness = repr(sorted(ours.harness.items()))
    scorer, checker = digest([_code_hash(evaluator)], harness), _code_hash(second) if second else None

    def build(options: Options) -> Task:
        brief = Brief(
            language,
            options.description.strip(),
            options.minimize,
            filename=f"program{suffix}",
        )
        return Task(
            (seed,),
            None,
            scorer,
            brief,
            instruction=options.instruction,
            noisy=options.noisy,
            axes=ours.axes,
            suffix=suffix,
            selection="weighted",
            held_out=checker,
        )

    source = TaskSource(
        folder.path.name,
        None,
        Options,
        build,
        OWN_LIMITS | ours.settings,
        evaluator=partial(TwoEvaluators, folder, second.relative_to(path).as_posix())
        if second
        else partial(FolderEvaluator, folder),
        folder=folder.path,
        keys=ours.keys,
        config=theirs[0].name if theirs else None,
        settings_hash=digest([content_hash(file) for file in ours.files if file.is_file()]),
        services=ours.models.services,
        why_no_model=ours.why_no_model,
        unaddressed=ours.models.unaddressed,
        warnings=ours.warnings,
    )
    return source, settings


def _own_names(folder: Path) -> dict[str, Any]:
    """Read the names of its files from the folder's own config. The other tools ignore these settings."""
    for path in sorted(folder.iterdir()):
        if re.fullmatch(r"(config|shinka)\.ya?ml", path.name, re.IGNORECASE):
            return names_of_files({plain_name(name): value for name, value in read_yaml(path)[0].items()})
    return {}


def _code_hash(path: Path) -> str:
    """Hash an evaluator, ignoring comments and layout. Stored runs hold this hash, so it must not change."""
    content = path.read_bytes()
    code = code_of(content) if path.suffix == ".py" else None
    return digest(code or hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest(), 0)
