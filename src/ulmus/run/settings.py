"""The settings that every kind of run has, and reading settings as people write them."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from ulmus.cluster.address import tidy_address
from ulmus.core.errors import UsageError, unknown
from ulmus.core.fields import listed, lowered, wrong_setting
from ulmus.models.spec import ModelSpec, Sampling, Service

_MAX_MODELS = 64
MAX_WORKERS = 1024
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def seconds(given: Any) -> Any:
    """Read a duration: a number of seconds, or a text such as 90m, 1h30m or 1:30:00."""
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


OrNone = BeforeValidator(_cap)
Text = Annotated[
    str, BeforeValidator(lambda given: os.fspath(given) if isinstance(given, os.PathLike) else given)
]
Names = Annotated[tuple[Text, ...], BeforeValidator(listed)]
PathLike = str | os.PathLike[str]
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


class Caps(BaseModel):
    """Limits on what a run may use, over all its sessions."""

    budget_calls: Annotated[int | None, OrNone] = Field(None, ge=0, le=10**12)
    budget_tokens: Annotated[int | None, OrNone] = Field(None, ge=0, le=10**15)
    budget_dollars: Annotated[float | None, OrNone] = Field(None, ge=0, le=10**9)
    budget_time: Annotated[float | None, BeforeValidator(seconds), OrNone] = Field(None, ge=0, le=10**9)


class RunSettings(Service, Sampling, Placement, Caps):
    """A run's models, and where it works. A model's own address and sampling override the run's."""

    seed: int = 0
    model: Annotated[tuple[ModelSpec, ...], BeforeValidator(lambda given: listed(given or ()))] = Field(
        (), max_length=_MAX_MODELS
    )

    @field_validator("model")
    @classmethod
    def _distinct_models(cls, specs: tuple[ModelSpec, ...]) -> tuple[ModelSpec, ...]:
        names = [spec.name for spec in specs]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"The model {twice} is given twice. Give it once, with a weight.")
        if specs and not any(spec.weight for spec in specs):
            raise UsageError("Every model has the weight 0. Give one of them more.")
        return specs


# These are never taken from a stored run.
PER_SESSION = (*Placement.model_fields, "skip_failing")
# These decide no child, so a resumed run may change them.
CHANGEABLE = (*Caps.model_fields, *Service.model_fields, *PER_SESSION)
OWN = "python"  # what a setting holds in place of a part that was given as an object


def validate(kind: type[M], values: Mapping[str, Any]) -> M:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        if (first := error.errors()[0])["type"] == "extra_forbidden":
            raise unknown("setting of a model", str(first["loc"][-1]), ModelSpec.model_fields) from None
        raise wrong_setting(error) from None


def tidy(name: object) -> str:
    return lowered(name).replace("-", "_").replace(" ", "_")
