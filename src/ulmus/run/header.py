"""The header: what a run stores about itself, and what a later session has to agree with."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.records import Measure
from ulmus.models.spec import decisive
from ulmus.run.database import NotStarted
from ulmus.run.log import Log
from ulmus.run.settings import M, RunSettings, validate


class RunHeader(BaseModel):
    """The part of the header that MAP-Elites and POET share."""

    model_config = ConfigDict(frozen=True)

    length_setting: ClassVar[str]  # the setting that says how long the run is
    unit: ClassVar[str]  # what that setting counts
    new_run: ClassVar[str]  # how to start another run, as the end of a sentence

    settings: RunSettings
    own: dict[str, str] = {}  # the fingerprint of each part that the user gave as an object
    raised_from: int | None = None  # the length that was given, if a person's commands have raised it since
    ended_by: str | None = None  # the cap or target that ended the last session
    seconds: float = 0.0  # the run's age then

    @classmethod
    def read(cls, log: Log) -> Self:
        return read_header(cls, log)

    @property
    def length(self) -> int:
        return int(dict(self.settings)[self.length_setting])

    def with_settings(self, **changes: object) -> Self:
        return self.model_copy(update={"settings": self.settings.model_copy(update=changes)})

    def extended_to(self, length: int) -> Self:
        """Make the run longer at a person's command. Raises `UsageError` past the limit of the setting."""
        validate(type(self.settings), dict(self.settings) | {self.length_setting: length})
        given = self.length if self.raised_from is None else self.raised_from
        return self.with_settings(**{self.length_setting: length}).model_copy(update={"raised_from": given})

    def resumed_with(self, changes: Mapping[str, Any]) -> Self:
        """The header of a new session. Giving the first length again keeps what commands have added to it."""
        changes, raised_from = dict(changes), None
        if changes.get(self.length_setting, self.length) in (self.length, self.raised_from):
            changes[self.length_setting], raised_from = self.length, self.raised_from
        return self.with_settings(**changes).model_copy(update={"raised_from": raised_from, "ended_by": None})

    def refuse_changes(self, stored: Mapping[str, Any], given: Mapping[str, Any], folder: Path) -> None:
        """Raise if a setting that is given differs from the stored one. How a model is reached may differ."""
        for name, value in given.items():
            if decisive(value) != decisive(stored.get(name)):
                raise UsageError(
                    f"The run in {folder} has {name} = {_shown(stored.get(name))}, not {_shown(value)}. "
                    f"Leave that setting out or undo the change to resume, or {self.new_run}"
                )

    def refuse_other_parts(self, own: Mapping[str, str], folder: Path, *, free: Collection[str] = ()) -> None:
        """Raise unless each of the user's parts is given again, unchanged. The `free` ones may change."""
        for name in (name for name in self.own if name not in free):
            if name not in own:
                raise UsageError(f"The run in {folder} needs its own {name}. Give that again, from Python.")
            if own[name] != self.own[name]:
                raise UsageError(
                    f"The {name} changed since the run in {folder} began. Undo that, or {self.new_run}"
                )


def is_poet(header: str) -> bool:
    try:
        return bool(json.loads(header)["algorithm"] == "poet")
    except (ValueError, LookupError, TypeError):
        return False


def read_header(kind: type[M], log: Log) -> M:
    """The header in force. Raises `UsageError` if the run is of the other algorithm."""
    if (body := log.header()) is None:
        raise NotStarted(log.folder)
    if is_poet(body) != ("algorithm" in kind.model_fields):
        found = "`ulmus poet`" if is_poet(body) else "`ulmus run`, and not of POET"
        raise UsageError(f"{log.folder} holds a run of {found}. Give another folder.")
    return parsed(kind, body, log.folder)


def parsed(kind: type[M], header: str, folder: Path) -> M:
    try:
        return kind.model_validate_json(header)
    except (ValidationError, UsageError):
        raise UlmusError(
            f"The run in {folder} has settings that this Ulmus cannot read. Upgrade it."
        ) from None


def _shown(value: object) -> str:
    if isinstance(value, dict) and all(isinstance(axis, Measure) for axis in value.values()):
        return ", ".join(f"{name} ({axis.low:g}, {axis.high:g}, {axis.bins})" for name, axis in value.items())
    text = (", ".join(map(str, value)) or "none") if isinstance(value, tuple | list) else str(value)
    return text if len(text) <= 200 else f"{text[:200]}..."
