"""A run's models: loading each once, and refusing early those that could not be paid for or reached."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ulmus import models
from ulmus.cluster.connection import Cluster
from ulmus.core.errors import Announce, UlmusError, UsageError, Warn
from ulmus.core.model import Model, Role
from ulmus.models.hosted import python_api
from ulmus.models.hosted.model import HostedModel
from ulmus.models.spec import ModelSpec, check_effort
from ulmus.run.approvals import Approvals
from ulmus.run.cluster_model import ClusterModel
from ulmus.run.settings import RunSettings


def with_model_names(given: Mapping[str, Any], other: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Put a name in place of each Python object in `model` and `other`, and give the objects by name."""
    settings, objects = dict(given), dict[str, Any]()
    if "model" in given:
        settings["model"], objects = _named(given["model"])
    if other in given:
        [settings[other]], others = _named([given[other]], taken=objects)
        objects |= others
    return settings, objects


def _named(given: Any, taken: Mapping[str, Any] | None = None) -> tuple[list[Any], dict[str, Any]]:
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


def check_model_names(
    specs: Iterable[ModelSpec | None], settings: RunSettings, objects: Collection[str]
) -> None:
    """Refuse an unknown kind of model or a misspelt reasoning effort, before a folder is made."""
    check_effort(settings.reasoning_effort)
    for spec in filter(None, specs):
        check_effort(spec.reasoning_effort)
        if spec.name not in objects:
            models.check_name(spec.name)


def _is_model(thing: object) -> bool:
    return hasattr(thing, "generate") and hasattr(thing, "overflow")


class ModelPool:
    """The models that a session has loaded.

    Args:
        approvals: Without them, every address and key is taken as the user's own choice.
        objects: The models that were given as Python objects, by name.
        services: The addresses and keys that a task's folder gives, by a model's name or its kind.
    """

    def __init__(
        self,
        warn: Warn,
        cluster: Cluster | None = None,
        approvals: Approvals | None = None,
        *,
        objects: Mapping[str, Any] | None = None,
        services: Mapping[str, ModelSpec] | None = None,
    ) -> None:
        self.warn, self.cluster, self.approvals = warn, cluster, approvals
        self.loaded: dict[str, Model] = {}  # those that write children
        self.specs: dict[str, ModelSpec] = {}  # their whole settings
        self._objects, self._services = objects or {}, services or {}

    def load(
        self, specs: Sequence[ModelSpec], settings: RunSettings, announce: Announce, *, here: bool = False
    ) -> list[tuple[ModelSpec, Model]]:
        """Load the models that write children, and give each with its whole settings."""
        whole = [self._completed(spec, settings) for spec in specs if spec.weight]
        for spec in whole:  # POET's two hosted models may share a name, and differ in address or effort
            model, before = self.loaded.get(spec.name), self.specs.get(spec.name, spec)
            if not model or (spec != before if model.hosted else spec.dtype != before.dtype):
                self.loaded[spec.name] = self.open(spec, "judge", settings, announce, here=here)
                self.specs[spec.name] = spec
        return [(spec, self.loaded[spec.name]) for spec in whole]

    def open(
        self, spec: ModelSpec, role: Role, settings: RunSettings, announce: Announce, *, here: bool = False
    ) -> Model:
        """Load one model, without keeping it. With `here`, an embedded one does not go to the cluster."""
        if spec.name in self._objects:
            given = self._objects[spec.name]
            return given if _is_model(given) else python_api.wrap(given, spec, self.warn)
        announce(f"Loading {spec.name}")
        if self.cluster and spec.name.startswith("hf:") and role == "judge" and not here:
            return ClusterModel(self.cluster, spec, settings.model_gpus)
        model = models.load_model(self.approvals.checked(spec) if self.approvals else spec, self.warn, role)
        if isinstance(model, HostedModel):
            announce(f"Using {model.route}")
        return model

    def remember_approvals(self, specs: Iterable[ModelSpec], settings: RunSettings) -> None:
        """Let a later session reach these models with fewer flags, even if this one loads none of them."""
        for spec in specs:
            if self.approvals:
                self.approvals.checked(self._completed(spec, settings))

    def check_keys(self, among: Iterable[Model] = ()) -> None:
        for model in among or self.loaded.values():
            if isinstance(model, HostedModel) and model.key and model.key.needed and not model.key.value:
                raise UlmusError(
                    f"{model.name} needs a key. {model.key.remedy}, or give your own server's address with "
                    "--api-base."
                )

    def check_prices(self, among: Iterable[Model] = (), *, insist: bool) -> None:
        """Refuse a model of no known price under a cap in dollars. Without `insist`, a local one passes."""
        for model in (model for model in among or self.loaded.values() if model.dollars(1, 1) is None):
            if insist or not (isinstance(model, HostedModel) and model.is_local):
                raise UsageError(
                    f"The run has a cap in dollars, and the price of {model.name} is not known. Give it as "
                    "--price PROMPT,REPLY in dollars for a million tokens, or lift the cap with "
                    "--budget-dollars none."
                )
            self.warn(
                f"{model.name} is on this machine and has no --price, so the cap in dollars leaves it out."
            )

    def _completed(self, spec: ModelSpec, settings: RunSettings) -> ModelSpec:
        """A model's own settings come first, then the run's, then those of the task's folder.

        A model with an address of its own is not sent the key that the folder has for another.
        """
        services = map(self._services.get, (spec.name, spec.name.partition(":")[0]))
        return spec.over(
            settings, *(one for one in services if one and spec.api_base in (None, one.api_base))
        )
