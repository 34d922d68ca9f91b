"""Translates ShinkaEvolve's settings, which are in a YAML file, in run_evo.py, or in both."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ulmus.core.errors import UsageError
from ulmus.core.files import read_text
from ulmus.edits.python import parse
from ulmus.importers.script import Script
from ulmus.importers.shinka_models import translate_models
from ulmus.importers.translation import ForeignSettings, Translation, plain_name
from ulmus.run.config import read_yaml

SECTIONS = {"evo_config", "db_config", "job_config", "task_sys_msg"}

_DEFAULTS = {"top": 1, "diverse": 1, "islands": 2, "migration_interval": 5, "rewrite_share": 1 / 3}
_CALLS = {
    "EvolutionConfig": "evo_config",
    "DatabaseConfig": "db_config",
    "LocalJobConfig": "job_config",
    "ShinkaEvolveRunner": "",
    "EvolutionRunner": "",
}
_SAME = {
    "evo_config.num_generations": "budget",
    "evo_config.max_api_costs": "budget_dollars",
    "db_config.num_top_k_inspirations": "top",
    "db_config.num_archive_inspirations": "diverse",
    "db_config.num_islands": "islands",
    "db_config.migration_rate": "migration_rate",
    "job_config.time": "timeout",
    "evo_config.max_parallel_jobs": "workers",
    "max_evaluation_jobs": "workers",
}
_SELECTIONS = "ucb", "ucb1", "thompson", "fixed", "none"
_AS_IN_ULMUS = {
    "evo_config.job_type": "local",
    "db_config.parent_selection_strategy": "weighted",
    "db_config.island_elitism": True,
    "db_config.enforce_island_separation": True,
    "job_config.eval_program_path": "evaluate.py",
}


def translate(
    folder: Path, given: tuple[Path, Mapping[Any, Any]] | None, run_settings: type[BaseModel]
) -> Translation:
    ours = Translation(run_settings, dict(_DEFAULTS))
    launcher = next((path for path in folder.iterdir() if path.name.lower() == "run_evo.py"), None)
    tree = parse(read_text(launcher) if launcher else "")
    if tree is None:
        raise UsageError(f"{launcher} is not valid Python, so its settings cannot be read. Mend it.")
    script = Script(tree)
    path, values = given or _own_config(folder, script, ours)
    merged = {plain_name(name): value for name, value in values.items()}
    for call, section in _CALLS.items():
        found = {
            name: value
            for name, value in script.calls.get(call, {}).items()
            if name not in SECTIONS or section
        }
        merged |= {section: {**found, **_section(merged, section)}} if section else found | merged
    unknown = [name for name in script.unknown.get("EvolutionConfig", []) if name not in merged["evo_config"]]
    for section, _, name in (setting.rpartition(".") for setting in _SAME):
        if name in script.attributes and section in SECTIONS:  # set after the object was made
            merged[section][name] = script.names.get(name)
            unknown += [] if name in script.names else [name]
    for name in ("llm_models", "llm_kwargs"):
        if name in script.attributes | script.items:
            merged["evo_config"][name] = script.names.get(name)
            unknown += [] if name in script.names else [name]
    ours.has_unread_cap = "max_api_costs" in unknown
    ours.files = [file for file in (path, launcher) if file]
    theirs = ForeignSettings(merged, " and ".join(map(str, ours.files)))

    for name, setting in _SAME.items():
        ours.copy(theirs, name, setting)
    for name, value in _AS_IN_ULMUS.items():
        if theirs.get(name, Any, value) != value:
            theirs.leave(name)
    if interval := theirs.get("db_config.migration_interval", int):  # it counts the children of all islands
        ours.settings["migration_interval"] = max(1, interval // ours.settings["islands"])
    if "llm_dynamic_selection" in merged["evo_config"]:
        selection = theirs.get("evo_config.llm_dynamic_selection", Any)
        if isinstance(selection, str) and plain_name(selection) not in _SELECTIONS:
            reason = f"It should be one of {', '.join(_SELECTIONS)}"
            raise theirs.wrong("evo_config.llm_dynamic_selection", reason)
        ours.settings["bandit"] = plain_name(selection) not in ("none", "fixed")
    _patch_types(theirs, ours)
    translate_models(theirs, ours, unknown)
    ours.settings["description"] = _description(theirs, script)
    if not ours.settings["description"]:
        ours.warnings.append(
            f"No task_sys_msg could be read in {folder}, so the model is not told what the task is. "
            "Give a `description` in a file, with --config."
        )
    if unknown:
        ours.warnings.append(
            f"{launcher} is not run, so these settings are not honoured: {', '.join(unknown)}."
        )
    ours.program = theirs.get("evo_config.init_program_path", str)
    ours.language = theirs.get("evo_config.language", str)
    ours.harness = {
        "tool": "shinka",
        "arguments": theirs.get("job_config.extra_cmd_args", dict[str, Any], {}),
        "text_feedback": theirs.get("evo_config.use_text_feedback", bool, True),
    }
    ours.finish(theirs)
    return ours


def _section(values: Mapping[str, Any], name: str) -> dict[str, Any]:
    section = values.get(name)
    return {plain_name(key): value for key, value in section.items()} if isinstance(section, dict) else {}


def _own_config(folder: Path, script: Script, ours: Translation) -> tuple[Path | None, Mapping[Any, Any]]:
    """The file that the script names, or else the only one that holds such settings."""
    files = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".yaml", ".yml"))
    files = [
        path
        for path in files
        if re.search("|".join(SECTIONS), plain_name(path.read_bytes()[: 10**6].replace(b"\0", b"")))
    ]
    named = [path for path in files if any(text.endswith(path.name) for text in script.texts)]
    chosen = named or [path for path in files if path.stem.lower() in ("shinka", "config")] or files
    if len(chosen) == 1:
        return chosen[0], read_yaml(chosen[0])[0]
    if files:
        ours.warnings.append(
            f"{folder} has several files of settings, and none is used. "
            f"Pick one with --config: {', '.join(map(str, files))}."
        )
    return None, {}


def _description(theirs: ForeignSettings, script: Script) -> str:
    written = [value for name, value in script.names.items() if name.lower().endswith("sys_msg")]
    found = [theirs.get("evo_config.task_sys_msg", str), theirs.get("task_sys_msg", str), *reversed(written)]
    return next((text for text in found if isinstance(text, str) and text.strip()), "")


def _patch_types(theirs: ForeignSettings, ours: Translation) -> None:
    if kinds := theirs.get("evo_config.patch_types", list[str]):
        odds = dict(
            zip(
                kinds,
                theirs.get("evo_config.patch_type_probs", list[float], [1.0] * len(kinds)),
                strict=False,
            )
        )
        if total := odds.get("diff", 0) + odds.get("full", 0):
            ours.settings["rewrite_share"] = odds.get("full", 0) / total
        if others := sorted(odds.keys() - {"diff", "full"}):
            ours.warnings.append(f"Of evo_config.patch_types, these are not honoured: {', '.join(others)}.")
