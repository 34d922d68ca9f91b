"""A run's settings: their defaults, their limits, and reading them as people write them."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from ulmus.algorithms.mating import Mating
from ulmus.archives import ARCHIVES
from ulmus.cluster.address import tidy_address
from ulmus.core.errors import UsageError, unknown
from ulmus.core.fields import listed, lowered, wrong_setting
from ulmus.core.records import MAX_GENOME, Measure
from ulmus.core.task import Aim, Selection
from ulmus.models.spec import ModelSpec, Sampling, Service

_MAX_MODELS = 64
MAX_DIMENSIONS = 4096
MAX_WORKERS = 1024
UNLIMITED = 10**9  # the budget of children, when only a cap is given
_OWNERS = {
    "cells": "cvt",
    "depth": "deep-grid",
    **dict.fromkeys(("population", "tournament"), "population"),
    **dict.fromkeys(("parents", "mating"), "crossover"),
    **dict.fromkeys(("learn_steps", "learning_rate"), "learning"),
}
SANDBOXES = "kernel", "gvisor"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def seconds(given: Any) -> Any:
    """A number of seconds, or a text such as 90m, 1h30m or 1:30:00."""
    text = lowered(given)
    if re.fullmatch(r"\d+:\d\d:\d\d", text):
        return sum(int(part) * unit for part, unit in zip(text.split(":"), (3600, 60, 1), strict=True))
    term = r"(\d+(?:\.\d+)?) ?(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) ?"
    if re.fullmatch(f"(?:{term})+", text):
        return sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(term, text))
    return given


def _cap(given: Any) -> Any:
    if lowered(given) in ("none", "inf"):  # which lifts a stored cap
        return None
    return given.strip("$ ") if isinstance(given, str) else given


def _sandbox(given: str) -> str:
    if (name := lowered(given)) in SANDBOXES:
        return name
    address = given.strip().rstrip("/")
    url = urlsplit(address if "://" in address else f"http://{address}")
    if url.scheme not in ("http", "https") or not url.hostname or not (url.port or "://" in address):
        raise ValueError("It should be kernel, gvisor, or the address of `ulmus serve`: http://HOST:8640")
    if url.username or url.password or url.query:
        raise UsageError("The sandbox's address is stored with the run. Put its token in ULMUS_SERVE_TOKEN.")
    return url.geturl()


_Cap = BeforeValidator(_cap)
Text = Annotated[
    str, BeforeValidator(lambda given: os.fspath(given) if isinstance(given, os.PathLike) else given)
]
Names = Annotated[tuple[Text, ...], BeforeValidator(listed)]
M = TypeVar("M", bound=BaseModel)


class Placement(BaseModel):
    """Where the work is done, which never changes what comes of it."""

    workers: int | None = Field(None, ge=1, le=MAX_WORKERS)
    cluster: Annotated[str, AfterValidator(tidy_address)] | None = None
    job_cpus: float | None = Field(None, ge=0.001, le=10_000)
    job_gpus: float | None = Field(None, ge=0, le=1000)
    model_gpus: float | None = Field(None, ge=0, le=1)

    @model_validator(mode="after")
    def _asks_a_cluster(self) -> Self:
        for name in ("job_cpus", "job_gpus", "model_gpus"):
            if (amount := getattr(self, name)) is not None and not self.cluster:
                raise ValueError(f"{name} is asked of a cluster, so give --cluster too")
            if amount and amount > 1 and amount % 1:
                raise ValueError(f"{name} should be a whole number, or a fraction below 1")
        return self


class Settings(Service, Sampling, Placement):
    """Those left empty are settled when the run begins, and then stored. A model's own override these."""

    budget: int = Field(320, ge=0, le=UNLIMITED)
    budget_tokens: Annotated[int | None, _Cap] = Field(None, ge=0, le=10**15)
    budget_dollars: Annotated[float | None, _Cap] = Field(None, ge=0, le=10**9)
    budget_time: Annotated[float | None, BeforeValidator(seconds), _Cap] = Field(None, ge=0, le=10**9)
    target: Annotated[float | None, _Cap] = None
    sandbox: Annotated[str, AfterValidator(_sandbox)] = "kernel"
    allow_unconfined: bool = False
    python: Text | None = None
    allow_read: Names = ()
    allow_write: Names = ()
    pass_env: Names = ()
    allow_network: bool = False
    allow_gpu: bool = False

    seed: int = 0
    window: int = Field(64, ge=1, le=100_000)
    timeout: Annotated[float, BeforeValidator(seconds)] = Field(10.0, gt=0, le=10**6)
    memory: int = Field(1024, ge=16, le=2**24)
    model: Annotated[tuple[ModelSpec, ...], BeforeValidator(listed)] = Field((), max_length=_MAX_MODELS)
    judge: ModelSpec | None = None
    operator: Annotated[tuple[Annotated[str, BeforeValidator(lowered)], ...], BeforeValidator(listed)] = ()
    parents: int = Field(3, ge=1, le=3)
    mating: Annotated[Mating, BeforeValidator(lowered)] = "uniform"
    aim: Annotated[Aim, BeforeValidator(lowered)] | None = None
    adapt: float = Field(0.0, ge=0, le=1)
    learn_every: int | None = Field(None, ge=1, le=10**9)
    learn_steps: int = Field(4, ge=1, le=1000)
    learning_rate: float = Field(2e-3, gt=0, le=1)
    rewrite_share: float | None = Field(None, ge=0, le=1)
    bandit: bool = True
    max_length: int = Field(MAX_GENOME, ge=1, le=MAX_GENOME)
    similarity: float | None = Field(None, gt=0, le=1)
    start_from: Text | None = None
    initial: int = Field(12, ge=0)
    selection: Annotated[Selection, BeforeValidator(lowered)] | None = None
    top: int = Field(2, ge=0, le=100)
    diverse: int = Field(1, ge=0, le=100)
    islands: int = Field(1, ge=1, le=1000)
    migration_interval: int = Field(25, ge=1)
    migration_rate: float = Field(0.1, ge=0, le=1)
    archive: str | None = None
    cells: int = Field(1000, ge=1, le=100_000)
    depth: int = Field(10, ge=1, le=1000)
    population: int = Field(50, ge=1, le=100_000)
    tournament: int = Field(3, ge=1, le=1000)
    measures: dict[str, Measure] | None = Field(None, max_length=MAX_DIMENSIONS)
    offset: float | None = None

    @property
    def limit(self) -> int | None:
        """The budget as a user sees it."""
        return None if self.budget == UNLIMITED else self.budget

    def idle(self) -> set[str]:
        """The settings of archives and operators that the run does not use."""
        used = self.archive, *self.operator, self.learn_every and "learning"
        return {name for name, owner in _OWNERS.items() if owner not in used}

    @model_validator(mode="after")
    def _one_elsewhere(self) -> Self:
        if self.cluster and self.sandbox not in SANDBOXES:
            raise ValueError(
                "A cluster's nodes confine candidates themselves, so leave out the server's address"
            )
        return self

    @field_validator("model")
    @classmethod
    def _distinct_models(cls, specs: tuple[ModelSpec, ...]) -> tuple[ModelSpec, ...]:
        names = [spec.name for spec in specs]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"The model {twice} is given twice. Give it once, with a weight.")
        if specs and not any(spec.weight for spec in specs):
            raise UsageError("Every model has the weight 0. Give one of them more.")
        return specs

    @field_validator("archive")
    @classmethod
    def _known_archive(cls, name: str | None) -> str | None:
        tidied = name and lowered(name).replace("_", "-")
        if name is not None and tidied not in ARCHIVES:
            raise unknown("archive", name, ARCHIVES)
        return tidied

    @field_validator("measures", mode="before")
    @classmethod
    def _from_ranges(cls, measures: Any) -> Any:
        if isinstance(measures, list | tuple | set | str):
            raise ValueError('Give each name with its range, as in {"height": (0, 50), "width": (10, 70)}')
        if not isinstance(measures, Mapping):
            return measures
        return {
            name: dict(zip(("low", "high", "bins"), axis, strict=False))
            if isinstance(axis, list | tuple) and len(axis) <= 3
            else axis
            for name, axis in measures.items()
        }

    @field_validator("measures")
    @classmethod
    def _sound_ranges(cls, measures: dict[str, Measure] | None) -> dict[str, Measure] | None:
        for name, axis in (measures or {}).items():
            if not (-1e150 < axis.low < axis.high < 1e150 and 1 <= axis.bins <= 10_000):
                raise ValueError(
                    f"{name!r} needs (low, high) or (low, high, bins): low < high, 1 to 10,000 bins"
                )
        return (
            {name: Measure(float(a.low), float(a.high), a.bins, a.labels) for name, a in measures.items()}
            if measures
            else measures
        )


# For a task of one's own, or a folder. Two thirds of the programs that strong models write take over 10 s.
OWN_LIMITS = {"timeout": 300, "memory": 4096}
CAPS = ("budget_tokens", "budget_dollars", "budget_time")
GRANTS = ("python", "allow_read", "allow_write", "pass_env", "allow_network", "allow_gpu")
# These are never taken from a stored run.
PER_SITTING = (*Placement.model_fields, "sandbox", "allow_unconfined", "skip_failing", *GRANTS)
CHANGEABLE = ("budget", *CAPS, "target", *Service.model_fields, *PER_SITTING)  # the rest decide the children
LEARNING = ("learn_every", "learn_steps", "learning_rate")
# These stay open until there is a child.
OF_MODELS = ("model", "operator", "selection", "rewrite_share", *LEARNING, *Sampling.model_fields)


def validate(kind: type[M], values: Mapping[str, Any]) -> M:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        if (first := error.errors()[0])["type"] == "extra_forbidden":
            raise unknown("setting of a model", str(first["loc"][-1]), ModelSpec.model_fields) from None
        raise wrong_setting(error) from None


def tidy(name: object) -> str:
    return lowered(name).replace("-", "_").replace(" ", "_")
