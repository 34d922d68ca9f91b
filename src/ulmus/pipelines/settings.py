"""The settings of `optimize`. They are those of `evolve` that mean something for prompts, and a few more."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field

from ulmus import models
from ulmus.core.errors import UsageError, unknown
from ulmus.elites.settings import UNLIMITED, Settings
from ulmus.models.spec import ModelSpec, Sampling, Service
from ulmus.pipelines.sizes import MEASURES
from ulmus.run.model_pool import with_model_names
from ulmus.run.settings import OWN, Caps, Names, validate
from ulmus.tasks.settings import OWN_LIMITS

_DEFAULT_CALLS = 1000
_OF_GEPA = {
    "valset": "selection_examples",
    "task_lm": "task_model",
    "reflection_lm": "model",
    "max_metric_calls": "budget_calls",
    "evaluator": "metric",
    "run_dir": "out",
}

# All of these may change when a run is resumed, but for the last two.
USED = (
    *Caps.model_fields,
    *Service.model_fields,
    *Sampling.model_fields,
    *("budget", "target", "model", "operator", "workers", "timeout", "max_length", "judge", "seed"),
)


class Options(BaseModel):
    answer: str | None = None
    inputs: Names = ()
    failure_score: float | None = Field(None, allow_inf_nan=False)
    hold_out: float = Field(0.25, ge=0, lt=1)
    description: str = Field("", max_length=100_000)


NAMES = {*USED, *Options.model_fields, "task_model"} - {"judge"}  # the log calls the task model its judge


def read_settings(given: Mapping[str, Any]) -> tuple[dict[str, Any], Options, dict[str, Any]]:
    """The run's settings that were given, its options, and the models that are Python objects, by name."""
    if wrong := given.keys() - NAMES:
        if ours := _OF_GEPA.get(min(wrong)):
            raise UsageError(f"`{min(wrong)}` is GEPA's name. Give `{ours}`.")
        raise unknown("setting", min(wrong), NAMES)
    values = {
        "judge" if name == "task_model" else name: one for name, one in given.items() if one is not None
    }
    options = validate(Options, values)
    values, objects = with_model_names({name: values[name] for name in values.keys() & USED}, "judge")
    return values, options, objects


def with_defaults(values: Mapping[str, Any]) -> Settings:
    """Where only the writer or only the task's model is given, it is both."""
    limited = not values.keys().isdisjoint(("budget", *Caps.model_fields))
    defaults = {"budget": UNLIMITED, "budget_calls": None if limited else _DEFAULT_CALLS}
    fixed = {"timeout": OWN_LIMITS["timeout"], "measures": MEASURES, "archive": OWN, "offset": 0}
    settings = validate(Settings, defaults | fixed | dict(values))
    first = (*settings.model, settings.judge, ModelSpec.model_validate(models.DEFAULT))
    usual = next(filter(None, first)).model_copy(
        update={**dict.fromkeys(Sampling.model_fields.keys() - {"dtype"}), "weight": 1.0}
    )
    # The task's model keeps its number type when the run is resumed, or its scores could not be compared.
    judge = (settings.judge or usual).over(Sampling.model_construct(dtype=settings.dtype))
    return settings.model_copy(update={"model": settings.model or (usual,), "judge": judge})
