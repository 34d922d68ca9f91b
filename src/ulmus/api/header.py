"""What a run stores about itself, and holding a resumed run to it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from ulmus.api.settings import CHANGEABLE, Settings
from ulmus.archives import ARCHIVES
from ulmus.archives.grid import GridArchive
from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.seeding import digest
from ulmus.core.task import Task
from ulmus.operators.variation import Arm
from ulmus.runs.log import Log
from ulmus.runs.window import Window


class Identity(BaseModel):
    """The parts of a task that decide a run. Long ones are kept as hashes."""

    scorer: str
    seeds: str
    description: str
    language: str
    minimize: bool
    noisy: bool

    @classmethod
    def of(cls, task: Task) -> "Identity":
        return cls(
            scorer=task.fingerprint,
            seeds=digest(list(task.seeds)),
            description=digest(task.brief.description),
            language=task.brief.language,
            minimize=task.brief.minimize,
            noisy=task.noisy,
        )


class Header(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    domain: str | None  # the built-in domain, if it is one
    options: dict[str, Any]  # that domain's own settings
    identity: Identity
    settings: Settings
    arms: tuple[Arm, ...] = ()  # these two are settled once the seeds are scored
    window: Window | None = None

    def empty_archive(self) -> GridArchive:
        settings = self.settings
        kind = ARCHIVES[settings.archive]
        return kind(settings.measures or {}, minimize=self.identity.minimize, offset=settings.offset or 0.0)

    def resumed(self, wanted: "Header", given: Mapping[str, object], folder: Path) -> "Header":
        """This header with the changeable settings that were given. Any other difference is refused."""
        remedy = "or start a new run with another --out."
        if wanted.domain != self.domain:
            raise UsageError(
                f"{folder} holds a run of {self.name}, not of {wanted.name}. Give another --out."
            )
        stored = {**dict(self.settings), **self.options}
        for name, value in {**dict(wanted.settings), **wanted.options}.items():
            if name in given and name not in CHANGEABLE and value != stored[name]:
                raise UsageError(
                    f"The run in {folder} has {name} = {_shown(stored[name])}, not {_shown(value)}. "
                    f"Leave that setting out to resume, {remedy}"
                )
        for name, value in wanted.identity:
            if value != getattr(self.identity, name):
                raise UsageError(
                    f"The task's {name} changed since the run in {folder} began. Undo that, {remedy}"
                )
        changes = {
            name: getattr(wanted.settings, name) for name in CHANGEABLE if name in given or name != "budget"
        }
        return self.model_copy(update={"settings": self.settings.model_copy(update=changes)})


def read_header(log: Log) -> Header:
    body = log.header()
    if body is None:
        raise UsageError(f"The run in {log.folder} has not started yet.")
    try:
        return Header.model_validate_json(body)
    except (ValidationError, UsageError):
        raise UlmusError(
            f"The run in {log.folder} has settings that this Ulmus cannot read. Upgrade it."
        ) from None


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} ({axis.low:g}, {axis.high:g}, {axis.bins})" for name, axis in value.items())
    return (", ".join(value) or "none") if isinstance(value, tuple) else str(value)
