"""What a run stores about itself, and holding a resumed run to it."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from ulmus.core.errors import UsageError
from ulmus.core.records import Measure
from ulmus.core.seeding import digest
from ulmus.core.task import Task
from ulmus.elites.lineups import FormerArms, Lineups
from ulmus.elites.model_history import FormerService, ModelChoice, for_scoring, for_writing
from ulmus.elites.settings import CHANGEABLE, OF_MODELS, PER_SESSION, Settings
from ulmus.models.spec import ModelSpec, decisive
from ulmus.operators import CONTROLS
from ulmus.operators.variation import Arm
from ulmus.run.database import NotStarted
from ulmus.run.header import is_poet, parsed
from ulmus.run.log import Log
from ulmus.run.model_pool import default_judge
from ulmus.run.window import Window
from ulmus.tasks.fingerprint import fingerprint
from ulmus.tasks.settings import GRANTS


class Identity(BaseModel):
    """The parts of a task that decide a run. Long ones are kept as hashes."""

    scorer: str
    seeds: str
    description: str
    instruction: str
    language: str
    minimize: bool
    noisy: bool

    @classmethod
    def of(cls, task: Task) -> "Identity":
        return cls(
            scorer=task.fingerprint,
            seeds=digest(list(task.seeds)),
            description=digest(task.brief.description),
            instruction=fingerprint(task.instruction),
            language=task.brief.language,
            minimize=task.brief.minimize,
            noisy=task.noisy,
        )


class HeldOut(BaseModel):
    """Fitness by the scorer that steers nothing, or None for a failure."""

    seed: float | None
    best: float | None
    best_id: int
    feedback: dict[str, str]
    scorer: str  # its fingerprint. It may change, and the two are then scored again
    unverified: str = ""  # why the best's is


class Header(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    domain: str | None  # the built-in domain, if it is one
    options: dict[str, Any]  # that domain's own settings
    identity: Identity
    settings: Settings
    defaults: dict[str, str] = {}  # hashes of the settings in the task's own files
    config: str | None = None
    origin: str | None = None  # the task's file or folder, from the run's
    suffix: str = ".py"
    filename: str = "program.py"  # as a diff names a genome
    untold: tuple[str, ...] = ()  # the measures that Ulmus adds to the scorer's
    inherited: int = 0  # how many of the seeds came from an earlier run
    arms: tuple[Arm, ...] = ()  # these two are settled before the first child
    window: Window | None = None
    former: tuple[FormerArms, ...] = ()  # if the models have changed since
    former_services: tuple[FormerService, ...] = ()
    judged_with: ModelChoice | None = None  # the scorer's, if it had asked a model before they changed
    judge_salt: dict[str, Any] | None = None  # the default judge before they changed
    chosen: tuple[str, ...] = ()  # the settings that Ulmus settled then, to suit the models
    ended_by: str | None = None  # the cap or target that ended the last sitting
    seconds: float = 0.0  # the run's age then
    embedding: int = 0  # these two are the lengths that the seeds' scores have
    cases: int = 0
    held_out: HeldOut | None = None
    set_aside: dict[str, float] | None = None  # of the caps, for that
    goal: Any = None
    raised_from: int | None = None  # the budget that was given, if orders have raised it since
    unverified: str = ""  # why scores from format 1 are, which their rows do not say
    keyless_scorer: str = ""  # a fingerprint that is blind to keys
    salt: str = ""  # in the keys of evaluations, where that is not the scorer's fingerprint

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """A task folder's fingerprint was made in another way, so it is unknown until the run is resumed."""
        match stored:
            case {"domain": None, "defaults": {"memory": _}, "identity": {"scorer": scorer} as identity}:
                if "origin" not in stored:
                    why = "an earlier Ulmus ran it inside the evaluator; resume the run to check it"
                    return stored | {"identity": identity | {"scorer": ""}, "salt": scorer, "unverified": why}
        return stored

    @property
    def only_controls(self) -> bool:
        """Whether operators are named, and none of them uses a model."""
        return bool(self.settings.operator) and set(self.settings.operator) <= CONTROLS.keys()

    @property
    def has_model(self) -> bool:
        """Whether one makes children, or will."""
        if self.arms:
            return any(arm.model for arm in self.arms)
        return not self.only_controls

    @property
    def lineups(self) -> Lineups:
        return Lineups(self.arms, self.former)

    @property
    def salt_of_judge(self) -> dict[str, Any]:
        """It is in the keys of evaluations, and so in their random seeds, even if no judge is asked."""
        return self.judge_salt or default_judge(self.settings).decisive()

    @property
    def writers(self) -> tuple[ModelSpec, ...]:
        """The models that make children."""
        return for_writing(self.settings, self.former_services)

    @property
    def scoring_settings(self) -> Settings:
        return for_scoring(self.settings, self.former_services, self.judged_with)

    def resumed(self, wanted: "Header", given: Collection[str], folder: Path, *, childless: bool) -> "Header":
        """This header with the changeable settings that were given. Any other difference is refused.

        What the task's own files set counts as given only if it has changed there.
        """
        given = {
            *given,
            *(name for name, value in wanted.defaults.items() if self.defaults.get(name) != value),
        }
        free = {*CHANGEABLE, *(OF_MODELS if childless else ())}
        if self.has_model and not self.settings.learn_every:  # what a model has learnt is its own
            names = [[spec.name for spec in one.settings.model] for one in (self, wanted)]
            is_replaced = "model" in given and names[0] != names[1]  # its operators may not suit another
            free |= {*ModelChoice.model_fields, *(("operator", "rewrite_share") if is_replaced else ())}
        self._refuse_changes(wanted, given - free, folder)
        changes = {name: getattr(wanted.settings, name) for name in (given & free) | set(PER_SESSION)}
        if "model" in given and not childless:
            known = {spec.name: spec for spec in self.settings.model}
            changes["model"] = tuple(_updated(known.get(new.name), new) for new in wanted.settings.model)
        if "judge" in given and wanted.settings.judge:
            changes["judge"] = wanted.settings.judge.over(self.settings.judge)
        if "api_base" in given and "model" not in given and len(self.settings.model) == 1:
            changes["model"] = (self.settings.model[0].model_copy(update={"api_base": None}),)
        update: dict[str, Any] = {"defaults": wanted.defaults, "origin": wanted.origin}
        update |= {"keyless_scorer": wanted.keyless_scorer}
        if changes.get("budget", self.settings.budget) not in (self.settings.budget, self.raised_from):
            update["raised_from"] = None
        else:  # the same command carries on with what was ordered
            changes.pop("budget", None)
        if childless and given & set(OF_MODELS):
            changes |= {name: getattr(wanted.settings, name) for name in self.chosen}
            update |= {"arms": (), "window": None, "chosen": ()}
        return self.model_copy(update={**update, "settings": self.settings.model_copy(update=changes)})

    def _refuse_changes(self, wanted: "Header", given: Collection[str], folder: Path) -> None:
        remedy = "or start a new run with another --out, and --from this one to keep its elites."
        if wanted.domain != self.domain:
            raise UsageError(
                f"{folder} holds a run of {self.name}, not of {wanted.name}. Give another --out."
            )
        if wanted.config != self.config:
            began = f"with --config {self.config}" if self.config else "with the task's own settings"
            raise UsageError(f"The run in {folder} began {began}. Run it the same way, {remedy}")
        stored = {**dict(self.settings), **self.options}
        for name, value in {**dict(wanted.settings), **wanted.options}.items():
            if name in given and decisive(value) != decisive(stored.get(name)):
                raise UsageError(
                    f"The run in {folder} has {name} = {_shown(stored.get(name))}, not {_shown(value)}. "
                    f"Leave that setting out or undo the change to resume, {remedy}"
                )
            if name in GRANTS and stored[name] and not value:  # or every child from here on might fail
                raise UsageError(
                    f"The run in {folder} had --{name.replace('_', '-')}. Give it again: "
                    "a grant is never taken from a run's folder."
                )
        known = dict(self.identity)
        if not known["scorer"] or (self.keyless_scorer and self.keyless_scorer == wanted.keyless_scorer):
            known["scorer"] = wanted.identity.scorer
        if changed := [name for name, value in wanted.identity if value != known[name]]:
            name = os.path.basename(wanted.origin or "") or "your program"
            part = f"The code in {name} that it uses, with docstrings, values and any stages, counts"
            part = "The content of its data files counts" if self.domain else part
            parts = f" {part} as part of the scorer." * ("scorer" in changed)
            raise UsageError(
                f"The task's {' and '.join(changed)} changed since the run in {folder} began.{parts} "
                f"Undo that, {remedy}"
            )


def read_header(log: Log) -> Header:
    body = log.header()
    if body is None:
        raise NotStarted(log.folder)
    if is_poet(body):
        raise UsageError(f"{log.folder} holds a run of `ulmus poet`. Give another folder.")
    return parsed(Header, body, log.folder)


def _updated(stored: ModelSpec | None, given: ModelSpec) -> ModelSpec:
    """What is left out keeps its stored value."""
    if stored and "weight" not in given.model_fields_set:
        given = given.model_copy(update={"weight": stored.weight})
    return given.over(stored)


def _shown(value: object) -> str:
    if isinstance(value, dict) and all(isinstance(axis, Measure) for axis in value.values()):
        return ", ".join(f"{name} ({axis.low:g}, {axis.high:g}, {axis.bins})" for name, axis in value.items())
    return (", ".join(map(str, value)) or "none") if isinstance(value, tuple | list) else str(value)
