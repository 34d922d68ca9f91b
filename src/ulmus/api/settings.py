"""A run's settings: their defaults, their limits, and reading them as people write them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from ulmus.archives import ARCHIVES
from ulmus.core.errors import UsageError, unknown
from ulmus.core.records import Measure
from ulmus.operators import OPERATORS

_MAX_CONFIG = 1_000_000  # bytes
_MAX_MEASURES = 32
_ALIASES = {"models": "model", "operators": "operator", "minimise": "minimize"}

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]
M = TypeVar("M", bound=BaseModel)


class Settings(BaseModel):
    """Those left empty are settled when the run begins, and then stored."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    budget: int = Field(320, ge=0, le=10**9)
    workers: int | None = Field(None, ge=1, le=1024)
    allow_unconfined: bool = False

    seed: int = 0
    window: int = Field(64, ge=1, le=100_000)
    timeout: float = Field(10.0, gt=0, le=10**6)
    memory: int = Field(1024, ge=16, le=2**24)
    model: Names = ()
    operator: Names = ()
    temperature: float | None = Field(None, ge=0, le=100)
    max_tokens: int | None = Field(None, ge=1, le=1_000_000)
    initial: int = Field(12, ge=0)
    archive: str = "grid"
    measures: dict[str, Measure] | None = Field(None, max_length=_MAX_MEASURES)
    offset: float | None = None

    @field_validator("operator")
    @classmethod
    def _known_operators(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_known("operator", name, OPERATORS) for name in names)

    @field_validator("archive")
    @classmethod
    def _known_archive(cls, name: str) -> str:
        return _known("archive", name, ARCHIVES)

    @field_validator("measures", mode="before")
    @classmethod
    def _from_ranges(cls, measures: Any) -> Any:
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
            {name: Measure(float(a.low), float(a.high), a.bins) for name, a in measures.items()}
            if measures
            else measures
        )


CHANGEABLE = ("budget", "workers", "allow_unconfined")  # the others decide which children a run makes


def _known(kind: str, name: str, known: Iterable[str]) -> str:
    if name.lower() not in known:
        raise unknown(kind, name, known)
    return name.lower()


def validate(kind: type[M], values: Mapping[str, Any]) -> M:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, first["loc"]))
        reason = first["msg"].removeprefix("Value error, ")
        raise UsageError(f"The setting {name} cannot be {first['input']!r:.80}. {reason}.") from None


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a YAML file. Letter case, and dashes for underscores, do not matter in their names."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_CONFIG + 1)
        if len(content) > _MAX_CONFIG:
            raise UsageError(f"{path} is over 1 MB, which is too large for a file of settings.")
        document = yaml.compose(content, yaml.SafeLoader)
        values = yaml.safe_load(content)
    except OSError as error:
        raise UsageError(f"Cannot read the settings in {path}: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        detail = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise UsageError(f"{path} is not valid YAML in UTF-8: {detail:.300}") from None
    if document is None or values is None:
        return {}
    if not isinstance(values, dict):
        raise UsageError(f"{path} should hold one `name: value` a line, such as `budget: 500`.")
    names = [tidy(key.value) for key, _ in document.value]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"{path} sets {twice} twice. Keep one of them.")
    return {tidy(name): value for name, value in values.items() if value is not None}


def tidy(name: object) -> str:
    plain = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    return _ALIASES.get(plain, plain)
