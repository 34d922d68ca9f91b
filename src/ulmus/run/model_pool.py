"""A run's models: loading each once, and refusing early those that could not be paid for or reached."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ulmus import models
from ulmus.cluster.connection import Cluster
from ulmus.core.errors import Announce, UlmusError, UsageError, Warn
from ulmus.core.model import Model, Role
from ulmus.models.hosted import python_api
from ulmus.models.hosted.model import HostedModel
from ulmus.models.spec import ModelSpec, Sampling
from ulmus.run.approvals import Approvals
from ulmus.run.cluster_model import ClusterModel
from ulmus.run.settings import RunSettings, validate


def named(given: Any, taken: Mapping[str, Any] | None = None) -> tuple[list[Any], dict[str, Any]]:
    """The setting `model` with a name in place of each Python object, and those objects by name."""
    entries: list[Any] = []
    objects: dict[str, Any] = {}
    for entry in given if isinstance(given, list | tuple) else [given]:
        model = entry.get("name") if isinstance(entry, Mapping) else entry
        if _is_model(model) or callable(model) or hasattr(model, "invoke"):
            name = model.name if _is_model(model) else python_api.name_of(model)  # type: ignore[union-attr]
            name += f"-{len(entries) + 1}" if name in objects else ""
            name += "-judge" if (taken or {}).get(name, model) is not model else ""
            objects[name] = model
            entry = {**entry, "name": name} if isinstance(entry, Mapping) else name
        entries.append(entry)
    return entries, objects


def default_judge(settings: RunSettings) -> ModelSpec:
    """Of the run's first model it takes the name alone, since a judge samples in its own way."""
    return settings.judge or ModelSpec.model_validate(
        settings.model[0].name if settings.model else models.DEFAULT
    )


def judge_sampling(settings: RunSettings) -> Sampling:
    """A judge's own, and the limit on tokens of the run or of its model of that name."""
    judge = default_judge(settings)
    limit = judge.over(*(spec for spec in settings.model if spec.name == judge.name), settings).max_tokens
    return judge.model_copy(update={"max_tokens": limit})


def _is_model(thing: object) -> bool:
    return hasattr(thing, "generate") and hasattr(thing, "overflow")


class ModelPool:
    """The models that a session has loaded.

    Args:
        approvals: Without them, every address and key is taken as the user's own choice.
        objects: The models that were given as Python objects, by name.
        services: The addresses and keys that a task's folder gives, by a model's name or its kind.
        trusts_scorer: Whether an address that the scorer names comes from the user's own code.
    """

    def __init__(
        self,
        warn: Warn,
        cluster: Cluster | None = None,
        approvals: Approvals | None = None,
        *,
        objects: Mapping[str, Any] | None = None,
        services: Mapping[str, ModelSpec] | None = None,
        trusts_scorer: bool = False,
    ) -> None:
        self._approvals = approvals
        self.cluster = cluster
        self.loaded: dict[str, Model] = {}
        self.judge: ModelSpec | None = None  # once a scorer has called it
        self._objects, self._services, self._warn = objects or {}, services or {}, warn
        self._trusts_scorer = trusts_scorer
        self._consulted: dict[tuple[str, Role], Model] = {}
        self._efforts: dict[str, str | None] = {}  # of the loaded ones, which a request does not carry
        self._lock = threading.Lock()

    def load(
        self, specs: Sequence[ModelSpec], settings: RunSettings, announce: Announce, *, here: bool = False
    ) -> list[tuple[ModelSpec, Model]]:
        """A model's own settings come first, then the run's, then those of the task's folder.

        With `here`, an embedded model stays on this machine even if the run has a cluster.
        """
        whole = [spec.over(settings, *self._of_the_folder(spec)) for spec in specs if spec.weight]
        for spec in (spec for spec in whole if spec.name not in self.loaded):
            self.loaded[spec.name] = self._load(spec, "judge", settings, announce, here=here)
            self._efforts[spec.name] = spec.reasoning_effort
        return [(spec, self.loaded[spec.name]) for spec in whole]

    def remember_approvals(self, settings: RunSettings) -> None:
        """For a resume with fewer flags, even if this sitting loads no model."""
        if self._approvals:
            for spec in (*settings.model, default_judge(settings)):
                self._approvals.checked(spec.over(settings, *self._of_the_folder(spec)))

    def consulted(self, role: Role, name: str | None, settings: RunSettings, announce: Announce) -> Model:
        """For a scorer, on any thread. A name that the settings have too stands for the same model."""
        if name is None:
            spec = self.judge = default_judge(settings)
        else:
            spec = validate(ModelSpec, {"name": name})
            if self._approvals and self._trusts_scorer:
                self._approvals.approve_address(spec.api_base)
        spec = spec.over(*(own for own in (settings.judge, *settings.model) if own and own.name == spec.name))
        role = role if models.is_encoder(spec.name, role) else "judge"
        with self._lock:
            if (spec.name, role) not in self._consulted:
                is_alike = self._efforts.get(spec.name) == spec.over(settings).reasoning_effort
                shared = self.loaded.get(spec.name) if role == "judge" else None
                shared = shared if is_alike or not isinstance(shared, HostedModel) else None
                model = shared or self._load(spec.over(settings), role, settings, announce)
                self.check_keys([model])
                if settings.budget_dollars is not None:
                    self.check_prices([model], insist=True)
                self._consulted[spec.name, role] = model
            return self._consulted[spec.name, role]

    def _load(
        self, spec: ModelSpec, role: Role, settings: RunSettings, announce: Announce, *, here: bool = False
    ) -> Model:
        if spec.name in self._objects:
            given = self._objects[spec.name]
            return given if _is_model(given) else python_api.wrap(given, spec, self._warn)
        announce(f"Loading {spec.name}")
        if self.cluster and spec.name.startswith("hf:") and role == "judge" and not here:
            return ClusterModel(self.cluster, spec, settings.model_gpus)
        model = models.load_model(
            self._approvals.checked(spec) if self._approvals else spec, self._warn, role
        )
        if isinstance(model, HostedModel):
            announce(f"Using {model.route}")
        return model

    def _of_the_folder(self, spec: ModelSpec) -> list[ModelSpec]:
        """A model with an address of its own is not sent the key that the folder has for another."""
        services = map(self._services.get, (spec.name, spec.name.partition(":")[0]))
        return [service for service in services if service and spec.api_base in (None, service.api_base)]

    def check_keys(self, among: Iterable[Model] = ()) -> None:
        for model in among or self.loaded.values():
            if isinstance(model, HostedModel) and model.key and model.key.needed and not model.key.value:
                raise UlmusError(
                    f"{model.name} needs a key. {model.key.remedy}, or give your own server's address with "
                    "--api-base."
                )

    def check_prices(self, among: Iterable[Model] = (), *, insist: bool) -> None:
        """For a cap in dollars. One that only the task's folder sets is waived for a local server."""
        for model in (model for model in among or self.loaded.values() if model.dollars(1, 1) is None):
            if insist or not (isinstance(model, HostedModel) and model.is_local):
                raise UsageError(
                    f"The run has a cap in dollars, and the price of {model.name} is not known. Give it as "
                    "--price PROMPT,REPLY in dollars for a million tokens, or lift the cap with "
                    "--budget-dollars none."
                )
            self._warn(
                f"{model.name} is on this machine and has no --price, so the cap in dollars leaves it out."
            )
