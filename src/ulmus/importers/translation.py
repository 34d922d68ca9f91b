"""Reads another tool's settings and translates them to Ulmus's, with a record of those left unused."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from ulmus.core.errors import UsageError
from ulmus.importers.model_list import ModelList
from ulmus.run.settings import validate

T = TypeVar("T")

_MAX_VALUES = 10_000  # a YAML alias can stand for any number of them
_DEPTH = 3
# The tools' own settings that Ulmus does not take up. None of them is a parameter of the task.
_OF_THE_SEARCH = re.compile(
    r"(llm|prompt|database|evolution_trace|evo_config|db_config|job_config|monitor|search)\."
    r"|(checkpoint_interval|log_level|log_dir|early_stopping_\w+|convergence_threshold|diff_pattern"
    r"|max_tasks_per_child|allow_full_rewrites|(human_feedback|hil)_\w+|max_\w+_(jobs|workers)|verbose"
    r"|evaluator\.(max_retries|cpu_limit|use_llm_feedback|llm_feedback_weight|distributed|max_artifact_storage))\b"
)


class ForeignSettings:
    """Another tool's settings, read by dotted name. Letter case, and dash or underscore, do not matter."""

    def __init__(self, values: Mapping[Any, Any], where: str, under: str = "") -> None:
        self.where = where
        self._under = under  # the name of the list that these are an item of
        self._values = dict(_flat(values, "", iter(range(_MAX_VALUES)), where))
        self._asked = set(names_of_files(self._values))  # which `open_folder` has read

    def get(self, name: str, kind: type[T] | Any, default: T | Any = None) -> T | Any:
        self._asked.add(name)
        if (value := self._values.get(name)) is None:
            return default
        try:
            return TypeAdapter(kind).validate_python(
                str(value) if kind is str and type(value) in (int, float) else value
            )
        except ValidationError as error:
            raise self.wrong(name, error.errors()[0]["msg"]) from None

    def has(self, name: str) -> bool:
        return self._values.get(name) is not None

    def is_null(self, name: str) -> bool:
        return name in self._values and self._values[name] is None

    def leave(self, name: str) -> None:
        """Mark a setting that was read as not honoured after all."""
        self._asked.discard(name)

    def wrong(self, name: str, reason: str) -> UsageError:
        return UsageError(f"{self.where}: the setting {self._under}{name} is wrong. {reason.rstrip('.')}.")

    def unread(self) -> list[str]:
        """The names that nothing asked for, each with the one that it may be a typo of."""
        names = []
        for name, value in self._values.items():
            covered = any(name == asked or name.startswith(f"{asked}.") for asked in self._asked)
            if (
                value is not None
                and not covered
                and not (isinstance(value, dict) and name.count(".") < _DEPTH - 1)
            ):
                free = [asked for asked in self._asked if not self.has(asked)]
                last = {asked.rpartition(".")[2]: asked for asked in sorted(free)}
                near = difflib.get_close_matches(name.rpartition(".")[2], last, n=1, cutoff=0.85)
                names.append(self._under + (f"{name} (did you mean {last[near[0]]}?)" if near else name))
        return names

    def keys(self) -> list[str]:
        """Return every API key that is written out in these settings."""
        return [
            value.strip()
            for name, value in self._values.items()
            if name.endswith("api_key") and isinstance(value, str)
        ]


@dataclass
class Translation:
    run_settings: type[BaseModel]  # the class that checks them
    settings: dict[str, Any]
    harness: dict[str, Any] = field(default_factory=dict)  # how the evaluator is called and read
    axes: dict[str, int] = field(default_factory=dict)
    models: ModelList = field(default_factory=ModelList)
    why_no_model: str = ""
    keys: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    program: str | None = None  # the seed's file, if the settings name it
    language: str | None = None
    has_unread_cap: bool = False
    files: list[Path] = field(default_factory=list)  # that the settings came from
    has_task_settings: bool = False  # whether those hold names that are not the tool's, for the evaluator

    def copy(self, theirs: ForeignSettings, name: str, ours: str) -> None:
        self.put(theirs, name, ours, theirs.get(name, Any))

    def put(self, theirs: ForeignSettings, name: str, ours: str, value: Any) -> None:
        """Set `ours` to a value that was made from their setting `name`."""
        if value is not None:
            try:
                self.settings[ours] = getattr(validate(self.run_settings, {ours: value}), ours)
            except UsageError as error:
                raise theirs.wrong(name, str(error).partition(". ")[2]) from None

    def take_models(self, models: ModelList, unnamed: str) -> None:
        self.models, self.why_no_model = models, models.why_none(unnamed)
        self.settings |= models.settings()
        self.warnings += models.warnings

    def finish(self, *sections: ForeignSettings) -> None:
        self.keys += [key for theirs in sections for key in theirs.keys()]  # noqa: SIM118
        if unread := list(dict.fromkeys(name for theirs in sections for name in theirs.unread())):
            self.has_task_settings = not all(map(_OF_THE_SEARCH.match, unread))
            self.warnings.append(
                f"These settings in {sections[0].where} are not honoured: {', '.join(unread)}."
            )


def names_of_files(values: Mapping[str, Any]) -> dict[str, Any]:
    """Ulmus's settings that name a folder's files. A `held_out` that is no Python file is the task's own."""
    names = ["program_file", "evaluator_file"]
    names += ["held_out", "held_out_files"] * str(values.get("held_out")).strip().lower().endswith(".py")
    return {name: values[name] for name in names if values.get(name) is not None}


def plain_name(name: object) -> str:
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())


def _flat(
    values: Mapping[Any, Any], prefix: str, allowance: Iterator[int], where: str
) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if next(allowance, None) is None:
            raise UsageError(f"{where} holds more than {_MAX_VALUES:,} settings.")
        yield (name := prefix + plain_name(key)), value
        if isinstance(value, dict) and name.count(".") < _DEPTH - 1:
            yield from _flat(value, f"{name}.", allowance, where)
