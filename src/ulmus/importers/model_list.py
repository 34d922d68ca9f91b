"""Collects the models that a task folder names, with the reasons for those that Ulmus cannot use."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ulmus.core.errors import UsageError
from ulmus.models.spec import ModelSpec, Sampling
from ulmus.run.settings import validate

# OpenAI's models that reason. The tools send them no temperature, so they sample at 1.
REASONING_OPENAI = re.compile(r"o\d|gpt-([5-9]|oss)", re.IGNORECASE)
_PROGRAM_TOKENS = 32_000  # the tools do not hold `claude -p` to their max_tokens, which is often small
_REMEDY = "Give the models to use with --model KIND:NAME."


@dataclass
class ModelList:
    where: str = ""  # the files that name them
    used: dict[str, ModelSpec] = field(default_factory=dict)  # each one's weight and its own sampling
    # How they are reached, by name or by kind. A run does not store this, but reads it again when it resumes.
    services: dict[str, ModelSpec] = field(default_factory=dict)
    unaddressed: dict[str, str] = field(default_factory=dict)  # by name: why its address cannot be used
    refused: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(
        self, name: str, weight: float, sampling: Mapping[str, Any], service: Mapping[str, Any]
    ) -> ModelSpec | None:
        """Add `KIND:NAME`, and return it as it is used. A name that comes again adds to its weight."""
        if not name.startswith("openai:") and re.search(r"@\w+://", name):
            self.refuse(name, weight, "a folder may not give it an address")
            return None
        reached = self.spec(name, service)
        name = reached.name
        room = {"max_tokens": _PROGRAM_TOKENS} if name.startswith("claude:") else {}
        spec = self.spec(name, {**sampling, **room, "weight": weight})
        if earlier := self.used.get(name):
            if self.services[name].api_base != reached.api_base:
                self.refuse(name, weight, "it is listed with two addresses, and a run has one for it")
                return None
            if earlier.decisive("weight") != spec.decisive("weight"):
                self.warnings.append(f"{name} is listed twice in {self.where}. Only its last settings count.")
            spec = spec.model_copy(update={"weight": earlier.weight + weight})
        self.services[name], self.used[name] = reached, spec
        return spec

    def refuse(self, name: str, weight: float, reason: str) -> None:
        """Record why a model cannot be used. One with no weight would never be asked, and is ignored."""
        if weight:
            self.refused.append(f"{name!a:.100} ({reason})")

    def spec(self, name: str, settings: Mapping[str, Any]) -> ModelSpec:
        try:
            return validate(ModelSpec, {**settings, "name": name})
        except UsageError as error:
            raise UsageError(f"{self.where}: {error}") from None

    def settings(self) -> dict[str, Any]:
        """Return the setting `model`, or nothing if one was refused: the rest would make another search."""
        if self.refused or not self.used:
            return {}
        names = {"name", "weight", *Sampling.model_fields}
        return {
            "model": [spec.model_dump(include=names, exclude_defaults=True) for spec in self.used.values()]
        }

    def why_none(self, unnamed: str) -> str:
        """The error for a run that needs a model. `unnamed` says what the tool does if none is named."""
        if self.refused:
            return f"Of the models in {self.where}, Ulmus cannot use {'; '.join(self.refused)}. {_REMEDY}"
        return "" if self.used else f"{unnamed}. {_REMEDY}"
