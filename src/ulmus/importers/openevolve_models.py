"""Translates the `llm` section of an OpenEvolve or SkyDiscover config, reading it as that tool does."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ulmus.importers import variables
from ulmus.importers.model_list import REASONING_OPENAI, ModelList
from ulmus.importers.translation import ForeignSettings, Translation, plain_name
from ulmus.models.hosted.keys import origin
from ulmus.models.spec import Sampling

# Settings by which the two tools' configs are told apart. SkyDiscover fails on the first ones.
_OF_OPENEVOLVE = (
    *("llm.primary_model", "llm.secondary_model", "llm.provider", "llm.manual_mode"),
    *("prompt.num_top_programs", "prompt.num_diverse_programs", "evaluator.parallel_evaluations"),
)
_OF_SKYDISCOVER = (
    *("search", "monitor", "agentic", "benchmark", "diff_based_generation", "max_solution_length"),
    *("max_parallel_iterations", "human_feedback_enabled", "llm.guide_models", "prompt.template"),
    *("evaluator.llm_as_judge", "evaluator.inject_evaluator_context"),
)
_PROGRAMS = {"claude_code": "claude", "codex": "codex", "codex_cli": "codex"}  # by `provider`
_SKYDISCOVER_TOKENS = 32_000
_EXPORTED = "OPENAI_API_BASE", "OPENAI_BASE_URL"  # SkyDiscover sends every model there


@dataclass(frozen=True)
class _Provider:
    """What SkyDiscover makes of `PREFIX/NAME`, and of a name that has one of the `starts`."""

    kind: str
    keys: tuple[str, ...] = ()  # the variables
    starts: tuple[str, ...] = ()  # only a maker has any, and its models do not go to `llm.api_base`
    address: str | None = None  # if the kind does not imply it


_PROVIDERS = {
    "gemini": _Provider("gemini", ("GEMINI_API_KEY", "GOOGLE_API_KEY"), ("gemini-",)),
    "anthropic": _Provider("anthropic", ("ANTHROPIC_API_KEY",), ("claude-",)),
    "cohere": _Provider("cohere", ("CO_API_KEY", "COHERE_API_KEY"), ("command-",)),
    "deepseek": _Provider("openai", ("DEEPSEEK_API_KEY",), ("deepseek-",), "https://api.deepseek.com/v1"),
    "mistral": _Provider("openai", ("MISTRAL_API_KEY",), ("mistral-",), "https://api.mistral.ai/v1"),
    "azure": _Provider("azure", ("AZURE_API_KEY",)),
    "huggingface": _Provider("openai", ("HF_TOKEN", "HUGGINGFACE_API_KEY")),
    "ollama": _Provider("ollama"),
    "vllm": _Provider("vllm"),
}


@dataclass(frozen=True)
class _Service:
    """What the section, or one model in it, says of how to reach a model."""

    address: str | None = None  # as it is written
    key: dict[str, str] = field(default_factory=dict)  # `api_key` or `api_key_env`
    timeout: float | None = None
    provider: str | None = None
    is_manual: bool | None = None


@dataclass(frozen=True)
class _Entry:
    name: str
    weight: float
    sampling: dict[str, Any] = field(default_factory=dict)
    own: _Service = field(default_factory=_Service)


@dataclass(frozen=True)
class _Route:
    kind: str
    name: str
    address: str | None
    key: dict[str, str]


def translate_models(theirs: ForeignSettings, ours: Translation) -> list[ForeignSettings]:
    """Add the config's models to `ours`, and return the section of each listed model."""
    shared, models = _service(theirs, "llm."), ModelList(theirs.where)
    sections = [
        ForeignSettings({"name": entry} if isinstance(entry, str) else entry, theirs.where, "llm.models.")
        for entry in theirs.get("llm.models", list[dict[Any, Any] | str], [])
    ]
    entries = [*map(_entry, sections), *_ranked(theirs)]
    is_skydiscover = _is_skydiscover(theirs, shared, entries)
    if is_skydiscover:
        ours.settings.setdefault("max_tokens", _SKYDISCOVER_TOKENS)
        if theirs.is_null("llm.temperature"):
            del ours.settings["temperature"]
    is_exported = is_skydiscover and any(map(os.environ.get, _EXPORTED))
    if is_exported and shared.address:
        models.warnings.append(
            "As in SkyDiscover, OPENAI_API_BASE or OPENAI_BASE_URL overrides llm.api_base."
        )
    _keep_service(models, "openai", None if is_exported else shared.address, shared.key, shared.timeout)
    for entry in entries:
        try:
            name = variables.model_name(entry.name)
            if is_skydiscover:
                route = _skydiscover_route(name, entry.own, shared, is_exported, models)
            else:
                route = _openevolve_route(name, entry.own, shared)
        except variables.Unusable as reason:
            models.refuse(entry.name, entry.weight, str(reason))
        else:
            _add(models, route, entry, entry.own.timeout or shared.timeout, is_skydiscover)
    for entry in entries:  # for `--model openai:NAME`, and for a stored run that has it by that name
        if (name := f"openai:{entry.name}") not in models.services and entry.own.address:
            _keep_service(models, name, entry.own.address, entry.own.key, entry.own.timeout)
    if ours.files[0].exists():
        ours.take_models(models, f"{theirs.where} names no model, and its tool has no default")
    else:
        ours.take_models(models, "The folder has no config.yaml to name a model, and no --config is given")
    if "model" in ours.settings:
        ours.settings["bandit"] = len({spec.weight for spec in models.used.values()}) == 1
    return sections


def _service(theirs: ForeignSettings, prefix: str) -> _Service:
    written = theirs.get(f"{prefix}api_key", str, "").strip()
    variable = re.fullmatch(r"\$\{?\s*([A-Za-z_]\w*)\s*\}?", written)
    return _Service(
        theirs.get(f"{prefix}api_base", str),
        {"api_key_env": variable[1]} if variable else {"api_key": written} if written else {},
        theirs.get(f"{prefix}timeout", float),
        theirs.get(f"{prefix}provider", str),
        theirs.get(f"{prefix}manual_mode", bool),
    )


def _entry(section: ForeignSettings) -> _Entry:
    if not (name := section.get("name", str, "").strip()):
        raise section.wrong("name", "Each model needs one")
    sampling = {setting: section.get(setting, Any) for setting in Sampling.model_fields}
    return _Entry(name, section.get("weight", float, 1.0), sampling, _service(section, ""))


def _ranked(theirs: ForeignSettings) -> list[_Entry]:
    """Read the primary and secondary models. A weight of 0 means 1 for the first, and drops the second."""
    weights = {
        "primary": theirs.get("llm.primary_model_weight", float) or 1.0,
        "secondary": theirs.get("llm.secondary_model_weight", float, 0.2),
    }
    names = {rank: theirs.get(f"llm.{rank}_model", str, "").strip() for rank in weights}
    return [_Entry(names[rank], weight) for rank, weight in weights.items() if names[rank] and weight > 0]


def _is_skydiscover(theirs: ForeignSettings, shared: _Service, entries: list[_Entry]) -> bool:
    """Whether the config is SkyDiscover's: by its settings, or else by a non-OpenAI model with no address."""
    if any(map(theirs.has, _OF_OPENEVOLVE)) or any(entry.own.provider for entry in entries):
        return False
    if any(map(theirs.has, _OF_SKYDISCOVER)):
        return True
    unaddressed = (entry for entry in entries if shared.address is None and entry.own.address is None)
    return any(_provider_of(entry.name)[0] for entry in unaddressed)


def _provider_of(name: str) -> tuple[_Provider | None, str]:
    prefix, slash, rest = name.partition("/")
    if slash and prefix.lower() in _PROVIDERS:
        return _PROVIDERS[prefix.lower()], rest
    return next(
        (provider for provider in _PROVIDERS.values() if name.startswith(provider.starts)), None
    ), name


def _openevolve_route(name: str, own: _Service, shared: _Service) -> _Route:
    """Route a model as OpenEvolve does: to a coding agent, or else by OpenAI's protocol to its address."""
    provider = plain_name(own.provider or shared.provider or "openai")
    address = shared.address if own.address is None else own.address
    if provider in _PROGRAMS:
        return _Route(_PROGRAMS[provider], name, None, {})
    if provider != "openai" and (address is None or provider.endswith(("_cli", "_code"))):
        raise variables.Unusable(f"it has no way to the provider {provider!a:.50}")
    if shared.is_manual if own.is_manual is None else own.is_manual:
        raise variables.Unusable("with manual_mode, a person writes its replies")
    return _Route("openai", name, address, own.key or shared.key)


def _skydiscover_route(
    name: str, own: _Service, shared: _Service, is_exported: bool, models: ModelList
) -> _Route:
    provider, bare = _provider_of(name) if own.address is None else (None, name)
    address = None if is_exported else shared.address if own.address is None else own.address
    if provider is None:
        is_at_openai = "api.openai.com" in (address or "") or (address is None and not is_exported)
        name = name.removeprefix("openai/") if is_at_openai else name  # a gateway may want the prefix
        return _Route("openai", name, address, own.key or shared.key)
    variable = next(filter(os.environ.get, provider.keys), None)
    key = own.key or ({"api_key_env": variable} if variable else shared.key)
    if is_exported:
        return _Route("openai", bare, None, key)
    if not provider.starts:
        if provider.kind == "openai" and address is None:
            raise variables.Unusable("it needs an api_base")
        return _Route(provider.kind, bare, address, key)
    if address is not None:
        models.warnings.append(f"As in SkyDiscover, {name} goes to its maker, and not to llm.api_base.")
    usual = {"api_key_env": provider.keys[0]} if provider.address else {}
    return _Route(provider.kind, bare, provider.address, key or usual)


def _add(
    models: ModelList, route: _Route, entry: _Entry, timeout: float | None, is_skydiscover: bool
) -> None:
    kind, address, problem, sampling = route.kind, None, "", entry.sampling
    try:
        address = None if route.address is None else variables.address(route.address)
    except variables.Unusable as reason:
        problem = str(reason)
    if address and (urlsplit(address).hostname or "").endswith(".openai.azure.com"):
        address = f"{origin(address)}/openai/v1"  # which serves every deployment, by its name
    is_openai = address is None or re.search(r"api\.openai\.com|\.openai\.azure\.com", address)
    if (
        kind in ("openai", "azure")
        and (is_openai or not is_skydiscover)
        and REASONING_OPENAI.match(route.name)
    ):
        sampling = sampling | {"temperature": 1.0, "top_p": 1.0}
    service = {"api_base": address, "request_timeout": timeout, **route.key}
    if (spec := models.add(f"{kind}:{route.name}", entry.weight, sampling, service)) and problem:
        models.unaddressed[spec.name] = (
            f"{models.where} gives no address that Ulmus can use for {spec.name}: {problem}. "
            "Give one with --api-base, or another model with --model."
        )


def _keep_service(
    models: ModelList, name: str, written: str | None, key: dict[str, str], timeout: float | None
) -> None:
    """Keep how to reach a model that the user may name. A key is not kept without its address."""
    try:
        service = {"api_base": None if written is None else variables.address(written), **key}
    except variables.Unusable:
        service = {}
    models.services[name] = models.spec(name, {**service, "request_timeout": timeout})
