"""What a run keeps of the models that it has had, so that each is still reached and priced as it was."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from ulmus.elites.settings import Settings
from ulmus.models.spec import ModelSpec, Sampling, Service

# A run's own value for one of these was given for the models that it had then, and may not suit later ones.
PER_SERVICE = "api_base", "api_key_env", "price"


class ModelChoice(Sampling):
    """The settings that say which models write, and how. A resumed run may change them."""

    model: tuple[ModelSpec, ...]


class FormerService(BaseModel):
    """The run's own address, key and price at a change of models, and the models that it had until then."""

    names: tuple[str, ...]
    api_base: str | None
    api_key_env: str | None
    price: tuple[float, ...] | None


def recalled(spec: ModelSpec, history: Sequence[FormerService]) -> ModelSpec:
    """Fill in a spec from what the run last had for this model, or the address and key of its kind."""
    kind = f"{spec.name.partition(':')[0]}:"
    own = [one for one in reversed(history) if spec.name in one.names]
    alike = [one for one in reversed(history) if any(name.startswith(kind) for name in one.names)]
    return spec.over(*own, *(one.model_copy(update={"price": None}) for one in alike))


def for_writing(settings: Settings, history: Sequence[FormerService]) -> tuple[ModelSpec, ...]:
    """The models that make children. What is given for the run today comes before what it once had."""
    today = Service.model_construct(**_per_service(settings))
    return (
        tuple(recalled(spec.over(today), history) for spec in settings.model) if history else settings.model
    )


def for_scoring(settings: Settings, history: Sequence[FormerService], first: ModelChoice | None) -> Settings:
    """The settings for a scorer's models. `first` is the choice before a change, if it had asked any."""
    writers = for_writing(settings, history)
    if not first:
        judge = settings.judge and recalled(settings.judge, history)
        return settings.model_copy(update={"model": writers, "judge": judge})
    today = {spec.name: spec for spec in writers}
    specs = tuple(
        spec.model_copy(update=_reach(today[spec.name])) if spec.name in today else recalled(spec, history)
        for spec in first.model
    )
    services = _per_service(history[0]) if history else {}  # what is given later is for the new models
    return settings.model_copy(update={**dict(first), **services, "model": specs})


def _per_service(source: Settings | FormerService) -> dict[str, Any]:
    return source.model_dump(include=set(PER_SERVICE))


def _reach(spec: ModelSpec) -> dict[str, Any]:
    return {name: value for name, value in spec if name in (*Service.model_fields, "api_key")}
