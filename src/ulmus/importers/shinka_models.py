"""Translates ShinkaEvolve's `llm_models` and `llm_kwargs`, which that tool adapts to each provider."""

import re
import statistics
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from ulmus.importers.model_list import REASONING_OPENAI, ModelList
from ulmus.importers.translation import ForeignSettings, Translation

_KWARGS = "evo_config.llm_kwargs"
_DEFAULT_MODELS = "ShinkaEvolve's default ones include gpt-5-mini, which OpenAI has shut down"
_EFFORTS = "disabled", "none", "minimal", "min", "low", "medium", "high", "xhigh", "max"  # weakest first
_CLAUDE_TOKENS = 64_000  # the most that it asks of a Claude that can think


@dataclass(frozen=True)
class _Provider:
    kind: str
    start: str  # of a model's name. What it matches is dropped from the name
    address: str | None = None  # for the kind `openai`
    key: str | None = None  # the variable, likewise


_PROVIDERS = {  # the first that matches
    "local": _Provider("openai", r"local/", None, "LOCAL_OPENAI_API_KEY"),
    "openrouter": _Provider(
        "openrouter", r"openrouter/|(?=[\w.-]+/)", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"
    ),
    "azure": _Provider("azure", r"azure-"),
    "bedrock": _Provider("bedrock", r"(?=([a-z-]+\.)?anthropic\.)"),
    "anthropic": _Provider("anthropic", r"(?=claude)"),
    "gemini": _Provider(
        "gemini",
        r"(?=gemini|gemma)",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
    ),
    "deepseek": _Provider("openai", r"(?=deepseek)", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "openai": _Provider("openai", r"(?=gpt|o\d|codex-)"),
}
_PROGRAMS = "claude", "codex"


def translate_models(theirs: ForeignSettings, ours: Translation, unread: list[str]) -> None:
    """Add the config's models to `ours`. `unread` are the settings that only running the script gives."""
    models = ModelList(theirs.where)
    tokens, effort = _kwargs(theirs, ours)
    given = theirs.get("evo_config.llm_models", list[str] | str, [])
    names = [name.strip() for name in ([given] if isinstance(given, str) else given)]
    for name, weight in zip(names, _weights(theirs, len(names)), strict=True):
        if name.startswith("headless/"):
            _add_program(models, name, weight)
            continue
        starts = ((label, re.match(one.start, name)) for label, one in _PROVIDERS.items())
        label, rest = next(((label, name[start.end() :]) for label, start in starts if start), ("", ""))
        if not rest or (label == "local" and not re.search(r".@https?://", rest)):
            models.refuse(name, weight, "its name does not tell where it is served")
            continue
        provider = _PROVIDERS[label]
        rest, _, variable = rest.partition("?api_key_env=") if label == "local" else (rest, "", "")
        service = {"api_base": provider.address, "api_key_env": variable or provider.key}
        sampling = _sampling(label, rest, effort, tokens)
        models.add(f"{provider.kind}:{rest}", weight, sampling, service if provider.kind == "openai" else {})
        if provider.address:  # for `--model openai:NAME`, and for a stored run that has it by that name
            models.services.setdefault(f"openai:{rest}", models.spec(f"openai:{rest}", service))
    # The run's own effort is for --model. It would also reach any of these models that is to have none.
    is_shared = effort != "disabled" and all(spec.reasoning_effort for spec in models.used.values())
    ours.settings["reasoning_effort"] = ("low" if effort == "min" else effort) if is_shared else None
    if "llm_models" in unread:
        ours.take_models(models, f"The llm_models in {theirs.where} cannot be read without running it")
    else:
        ours.take_models(models, f"No llm_models are named in the folder's settings. {_DEFAULT_MODELS}")


def _kwargs(theirs: ForeignSettings, ours: Translation) -> tuple[int | None, str | None]:
    """Read `llm_kwargs`. ShinkaEvolve draws from each list; Ulmus takes the middle, or the most tokens."""

    def choices(name: str, kind: Any, default: list[Any]) -> list[Any]:
        given = theirs.get(f"{_KWARGS}.{name}", list[kind] | kind, default)
        return given if isinstance(given, list) else [given]

    # Its defaults differ with whether there are any llm_kwargs. Its 4,096 tokens are too few to reason in.
    usual, usual_limits = ([0.75], []) if theirs.has(_KWARGS) else ([0.5], [16_384])
    temperatures = choices("temperatures", float, usual) or usual
    limits = choices("max_tokens", int, usual_limits)
    efforts = [
        "disabled" if one is False else plain  # YAML reads `off` so
        for one in choices("reasoning_efforts", str | bool, ["disabled"])
        if (plain := str(one).strip().lower()) not in ("auto", "")
    ]
    if odd := [effort for effort in efforts if effort not in _EFFORTS]:
        reason = f"{odd[0]!a:.30} is not one of {', '.join(_EFFORTS)}"
        raise theirs.wrong(f"{_KWARGS}.reasoning_efforts", reason)
    temperature, tokens = statistics.median(temperatures), max(limits, default=None)
    effort = sorted(efforts, key=_EFFORTS.index)[len(efforts) // 2] if efforts else None
    ours.put(theirs, f"{_KWARGS}.temperatures", "temperature", temperature)
    ours.put(theirs, f"{_KWARGS}.max_tokens", "max_tokens", tokens)
    for name, listed, taken in (
        ("temperatures", temperatures, temperature),
        ("max_tokens", limits, tokens),
        ("reasoning_efforts", efforts, effort),
    ):
        if len(set(listed)) > 1:
            ours.warnings.append(f"{_KWARGS}.{name} is a list, of which only {taken} is used.")
    return tokens, effort


def _weights(theirs: ForeignSettings, count: int) -> list[float]:
    name = "evo_config.llm_dynamic_selection_kwargs.prior_probs"
    is_fixed = str(theirs.get("evo_config.llm_dynamic_selection", Any)).strip().lower() == "fixed"
    weights: list[float] = theirs.get(name, list[float], [1.0] * count) if is_fixed else [1.0] * count
    if count and len(weights) != count:
        raise theirs.wrong(name, f"It needs one number for each of the {count} llm_models")
    return weights[:count]


def _add_program(models: ModelList, name: str, weight: float) -> None:
    """Add a coding agent, written `headless/AGENT[@MODEL][?effort=EFFORT]`. It ignores `llm_kwargs`."""
    route, _, query = name.removeprefix("headless/").partition("?")
    agent, _, model = route.partition("@")
    if agent not in _PROGRAMS:
        models.refuse(name, weight, f"of the coding agents it calls only {' and '.join(_PROGRAMS)}")
    elif agent == "codex" and not model:  # only claude has a name for its default
        models.refuse(name, weight, "it needs a model's name, as in headless/codex@NAME")
    else:
        effort = parse_qs(query).get("effort", [None])[-1]
        models.add(f"{agent}:{model or 'default'}", weight, {"reasoning_effort": effort}, {})


def _sampling(provider: str, name: str, effort: str | None, tokens: int | None) -> dict[str, Any]:
    """What a model gets in place of `llm_kwargs`. With no effort, the service's own default holds."""
    is_off = effort in ("disabled", "none")
    level = "low" if effort == "min" else effort
    up_to_high = "high" if level == "max" else level
    match provider:
        case "openai" | "azure" if REASONING_OPENAI.match(name):
            least = "low" if re.match(r"gpt-5(?!\.[6-9])", name) else None
            return {"temperature": 1.0, "reasoning_effort": least if effort == "disabled" else up_to_high}
        case "openrouter" if re.search(r"grok-4|gpt-oss|-thinking", name):
            return {"temperature": 1.0, "reasoning_effort": "low" if is_off else up_to_high}
        case "openrouter":  # which passes over the effort for a model that does not reason
            return {"reasoning_effort": None if effort == "disabled" else up_to_high}
        case "gemini" if re.match(r"gemini-3\.[67]-flash$", name):
            return {"temperature": 1.0, "reasoning_effort": None if is_off else up_to_high}
        case "gemini" if not re.match(r"gemma|gemini-(1|2\.0)", name):
            least = "minimal" if "-pro" in name else "none"  # a Pro cannot stop thinking
            return {"reasoning_effort": least if is_off else up_to_high}
        case "anthropic" | "bedrock" if not re.search(r"claude-(3-(?!7)|opus-4-[78])", name):
            limit = {"max_tokens": _CLAUDE_TOKENS} if (tokens or 0) > _CLAUDE_TOKENS else {}
            return limit if is_off or not level else limit | {"temperature": 1.0, "reasoning_effort": level}
        case "anthropic" | "bedrock" if "opus-4-8" in name:
            return {"temperature": 1.0}
        case "deepseek" if name != "deepseek-chat":
            level = "none" if is_off else level and ("max" if level == "max" else "high")
            return {"temperature": 1.0 if "-v4" in name else None, "reasoning_effort": level}
    return {}
