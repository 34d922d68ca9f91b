"""The models that a run's scorer asks: its judge, classifiers and embedders."""

import threading

from ulmus import models
from ulmus.core.errors import Announce
from ulmus.core.model import Model, Role
from ulmus.models.hosted.model import HostedModel
from ulmus.models.spec import ModelSpec, Sampling
from ulmus.run.model_pool import ModelPool
from ulmus.run.settings import validate
from ulmus.tasks.settings import EvaluationSettings


def default_judge(settings: EvaluationSettings) -> ModelSpec:
    """Of the run's first model it takes the name alone, since a judge samples in its own way."""
    return settings.judge or ModelSpec.model_validate(
        settings.model[0].name if settings.model else models.DEFAULT
    )


def judge_sampling(settings: EvaluationSettings) -> Sampling:
    """A judge's own, and the limit on tokens of the run or of its model of that name."""
    judge = default_judge(settings)
    limit = judge.over(*(spec for spec in settings.model if spec.name == judge.name), settings).max_tokens
    return judge.model_copy(update={"max_tokens": limit})


class JudgeModels:
    """Loads each model when a scorer first asks for it, on any thread.

    With `trusts_scorer`, an address that the scorer names counts as the user's own choice.
    """

    def __init__(self, pool: ModelPool, *, trusts_scorer: bool) -> None:
        self.judge: ModelSpec | None = None  # the default judge, once a scorer has asked it
        self._pool, self._trusts_scorer = pool, trusts_scorer
        self._loaded: dict[tuple[str, Role], Model] = {}
        self._lock = threading.Lock()

    def load(self, role: Role, name: str | None, settings: EvaluationSettings, announce: Announce) -> Model:
        """A name that the settings have too stands for the same model."""
        pool = self._pool
        if name is None:
            spec = self.judge = default_judge(settings)
        else:
            spec = validate(ModelSpec, {"name": name})
            if pool.approvals and self._trusts_scorer:
                pool.approvals.approve_address(spec.api_base)
        spec = spec.over(*(own for own in (settings.judge, *settings.model) if own and own.name == spec.name))
        role = role if models.is_encoder(spec.name, role) else "judge"
        with self._lock:
            if (spec.name, role) not in self._loaded:
                whole = spec.over(settings)  # a request does not carry its effort
                shared = pool.loaded.get(spec.name) if role == "judge" else None
                if shared and not _is_alike(shared, pool.specs.get(spec.name, whole), whole):
                    shared = None
                model = shared or pool.open(whole, role, settings, announce)
                pool.check_keys([model])
                if settings.budget_dollars is not None:
                    pool.check_prices([model], insist=True)
                self._loaded[spec.name, role] = model
            return self._loaded[spec.name, role]


def _is_alike(model: Model, loaded: ModelSpec, wanted: ModelSpec) -> bool:
    """Whether a model that was loaded with one spec answers as it would with the other."""
    if isinstance(model, HostedModel):
        return loaded.reasoning_effort == wanted.reasoning_effort
    return loaded.dtype == wanted.dtype
