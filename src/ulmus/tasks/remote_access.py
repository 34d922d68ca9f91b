"""Lets a scorer in another process ask models through the run, which has the keys, the log and the caps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ulmus.core.model import Model, Reply, Request, Role, Traits
from ulmus.judges.context import Array, ModelAccess
from ulmus.judges.embedder import ShowsTokens
from ulmus.run.jobs import Trial


class _Unfitted(Exception):
    pass


class Answering:
    """The run's side, which answers the questions of one evaluation. Models are referred to by number."""

    def __init__(self, access: Callable[[Trial], ModelAccess]) -> None:
        self._new_access = access
        self._accesses: dict[Trial, ModelAccess] = {}  # the first seed has its own, if the setup is checked
        self._models: list[Any] = []

    def __call__(self, trial: Trial, question: str, *details: Any) -> object:
        if trial not in self._accesses:
            self._accesses[trial] = self._new_access(trial)
        return getattr(self, f"_{question}")(self._accesses[trial], *details)

    def _model(self, access: ModelAccess, role: Role, name: str | None) -> tuple[int, Traits, bool]:
        return self._introduced(access.model(role, name))

    def _ask(self, access: ModelAccess, number: int, role: Role, requests: Sequence[Request]) -> list[Reply]:
        return access.ask(role, self._models[number], requests)

    def _fitted(self, access: ModelAccess, name: str, array: Array | None) -> Array | None:
        def fit() -> Array:
            if array is None:
                raise _Unfitted
            return array

        try:
            return access.fitted(name, fit)
        except _Unfitted:
            return None

    def _features(self, access: ModelAccess, number: int, text: str) -> object:
        return self._models[number].features(text)

    def _projected(self, access: ModelAccess, number: int, projection: Array) -> tuple[int, Traits, bool]:
        return self._introduced(self._models[number].projected(projection))

    def _introduced(self, model: Model) -> tuple[int, Traits, bool]:
        self._models.append(model)
        return len(self._models) - 1, Traits.of(model), isinstance(model, ShowsTokens)


@dataclass(frozen=True)
class RemoteAccess:
    """The scorer's side, a `ModelAccess`. `send` passes a question to `Answering`, and returns the answer."""

    send: Callable[..., Any]
    trial: Trial

    def model(self, role: Role, name: str | None) -> Model:
        known: Model = self.met(*self.question("model", role, name))
        return known

    def ask(self, role: Role, model: Model, requests: Sequence[Request]) -> list[Reply]:
        assert isinstance(model, _Known)
        return list(self.question("ask", model.number, role, requests))

    def fitted(self, name: str, fit: Callable[[], Array]) -> Array:
        array: Array | None = self.question("fitted", name, None)
        return self.question("fitted", name, fit()) if array is None else array

    def question(self, *question: object) -> Any:
        return self.send(self.trial, *question)

    def met(self, number: int, traits: Traits, shows_tokens: bool) -> Any:
        return (_KnownEmbedder if shows_tokens else _Known)(**vars(traits), number=number, access=self)


@dataclass
class _Known(Traits):
    """Stands in for one of the run's models in the scorer's process, with that model's traits."""

    number: int
    access: RemoteAccess


class _KnownEmbedder(_Known):
    def features(self, text: str) -> Any:
        return self.access.question("features", self.number, text)

    def projected(self, projection: Array) -> Any:
        return self.access.met(*self.access.question("projected", self.number, projection))
