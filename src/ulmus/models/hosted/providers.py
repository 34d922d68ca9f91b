"""The services that a model's kind names: where each is, which variable holds its key, and how it differs."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from ulmus.core import secrets
from ulmus.core.errors import UlmusError, UsageError, Warn
from ulmus.models.hosted.anthropic_api import VERSION, AnthropicApi
from ulmus.models.hosted.api import Api
from ulmus.models.hosted.keys import AWS_REGION, UnapprovedSpec, find_key, origin
from ulmus.models.hosted.model import HostedModel
from ulmus.models.hosted.openai_api import EmbeddingApi, OpenAIApi, Variant
from ulmus.models.hosted.prices import given_price, listed_price
from ulmus.models.hosted.transport import Json, Transport
from ulmus.models.spec import ModelSpec


@dataclass(frozen=True)
class Provider:
    address: str  # its usual one; empty if each account has its own
    address_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    seller: str | None  # as genai-prices names it; None for the user's own server, which is free
    variant: Variant = field(default_factory=Variant)


def _nearest(**levels: str) -> Callable[[str], Json]:
    return lambda effort: {"reasoning_effort": levels.get(effort, effort)}


def _for_templates(effort: str) -> Json:
    """On the user's own server, the model's chat template decides. Each reads one of these names."""
    if effort == "none":
        return {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}
    level = _nearest(minimal="low", xhigh="high", max="high")(effort)
    return {**level, "chat_template_kwargs": {"enable_thinking": True, "thinking": True, **level}}


_OWN_SERVER = Variant(_for_templates, completes=True)
PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY",),
        "openai",
        Variant(completes=True),
    ),
    "anthropic": Provider(
        "https://api.anthropic.com", ("ANTHROPIC_BASE_URL",), ("ANTHROPIC_API_KEY",), "anthropic"
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        (),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "google",
        Variant(_nearest(xhigh="high", max="high"), takes_seed=False),
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        (),
        ("OPENROUTER_API_KEY",),
        "openrouter",
        Variant(lambda effort: {"reasoning": {"effort": effort}}, forwards_marks=True),
    ),
    "azure": Provider(
        "",
        ("AZURE_OPENAI_ENDPOINT", "AZURE_API_ENDPOINT"),
        ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
        "azure",
        Variant(prefers_responses=True),
    ),
    "bedrock": Provider("", ("AWS_BEDROCK_BASE_URL",), ("AWS_BEARER_TOKEN_BEDROCK",), "aws"),
    "cohere": Provider(
        "https://api.cohere.ai/compatibility/v1",
        (),
        ("CO_API_KEY", "COHERE_API_KEY"),
        "cohere",
        Variant(
            lambda effort: {"reasoning_effort": "none" if effort == "none" else "high"},
            takes_stream_options=False,
        ),
    ),
    "vllm": Provider("http://localhost:8000/v1", ("VLLM_BASE_URL",), ("VLLM_API_KEY",), None, _OWN_SERVER),
    "llamacpp": Provider("http://localhost:8080/v1", (), ("LLAMA_API_KEY",), None, _OWN_SERVER),
}
# What the makers' SDKs read from the environment: headers, and the variable with any others, one to a line.
_HEADERS = {
    "openai": (
        {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"},
        "OPENAI_CUSTOM_HEADERS",
    ),
    "anthropic": ({}, "ANTHROPIC_CUSTOM_HEADERS"),
}


def load_embedder(spec: ModelSpec, warn: Warn) -> HostedModel:
    return load(spec, warn, embeds=True)


def load(spec: ModelSpec, warn: Warn, *, embeds: bool = False) -> HostedModel:
    kind, _, name = spec.name.partition(":")
    provider = PROVIDERS[kind]
    is_claude = kind == "anthropic" or (kind in ("azure", "bedrock") and "claude" in name.lower())
    usual = _first_set(*provider.address_variables) or provider.address
    address = _address(spec, spec.api_base or usual, is_claude=is_claude)
    is_sold_there = provider.seller is not None and provider.address in ("", address)
    key = find_key(spec, provider.key_variables, address, needed=is_sold_there)
    if is_claude:
        headers = {"x-api-key": key.sent, "anthropic-version": VERSION}
    else:
        headers = {"Authorization": f"Bearer {key.sent}"}
    # A spec with the key itself in it is never marked as unapproved, though a task's folder may have made it.
    is_users = spec.is_users_address if isinstance(spec, UnapprovedSpec) else not spec.api_key
    if kind in _HEADERS and (is_users or origin(address) == origin(usual)):  # they may hold secrets too
        headers = {name.lower(): value for name, value in (*headers.items(), *_extra_headers(kind).items())}
    transport = Transport(address, headers)

    def announce(news: str) -> None:
        warn(f"{spec.name} {news}.")

    api: Api
    if embeds:
        api = EmbeddingApi(transport, name)
    elif is_claude:
        api = AnthropicApi(transport, name, spec.reasoning_effort, announce)
    else:
        api = OpenAIApi(transport, name, spec.reasoning_effort, _variant(kind, name, address), announce)
    if spec.price or not provider.seller:
        return HostedModel(spec, api, key, given_price(spec.price or (0, 0)), warn)
    listed = listed_price(name.removeprefix("models/"), address, provider.seller)  # as Google lists its names
    return HostedModel(spec, api, key, listed, warn)


def _variant(kind: str, name: str, address: str) -> Variant:
    variant = PROVIDERS[kind].variant
    if kind == "bedrock":
        return replace(variant, prefers_responses=_is_gpt(name))
    if kind != "openai":
        return variant
    # `openai:` reaches any compatible service, and may be given the address of one that is known here.
    if re.fullmatch(r"https://([\w-]+\.)?api\.openai\.com", origin(address)):
        return replace(variant, prefers_responses=True)
    others = (one for one in PROVIDERS.values() if one.seller and origin(one.address) == origin(address))
    return next((other.variant for other in others), variant)


def _address(spec: ModelSpec, given: str, *, is_claude: bool) -> str:
    """Where the protocol's routes start, from any of the forms in which people are given an address."""
    kind, _, name = spec.name.partition(":")
    given = given.rstrip("/") or (_bedrock_host(name) if kind == "bedrock" else "")
    if not given:
        raise UsageError(
            f"{spec.name} needs its resource's address. Set AZURE_OPENAI_ENDPOINT to it, "
            f"or write {spec.name}@https://RESOURCE.openai.azure.com."
        )
    if not re.fullmatch(r"(?i)https?://([^\s/@]*@)?([\w.-]+|\[[\da-f:.]+\])(:\d+)?([/?]\S*)?", given):
        variables = "--api-base" if spec.api_base else " or ".join(PROVIDERS[kind].address_variables)
        raise UsageError(
            f"The address of {spec.name} should be one like https://HOST/PATH. Set {variables} again."
        )
    if kind == "anthropic":
        return given.removesuffix("/v1")
    if kind in ("azure", "bedrock"):  # one host has the routes of both protocols
        path = re.sub(r"/(openai|anthropic|api/projects)(/.*)?$|/v1$", "", urlsplit(given).path.rstrip("/"))
        root = urlsplit(given)._replace(path=path, query="").geturl()
        # Mantle serves most models under /v1, and some, such as GPT's, under /openai/v1.
        is_bare = "//bedrock-mantle." in root and not (_is_gpt(name) or "/openai/" in given)
        return root + ("/anthropic" if is_claude else "/v1" if is_bare else "/openai/v1")
    return given if PROVIDERS[kind].seller or urlsplit(given).path else f"{given}/v1"


def _bedrock_host(name: str) -> str:
    """Of its two, only Mantle knows Anthropic's and OpenAI's models by names with no profile or version."""
    region = _first_set("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_REGION_NAME")
    if not re.fullmatch(AWS_REGION, region):
        raise UsageError(f"bedrock:{name} needs a region. Set AWS_REGION to one such as us-east-1.")
    if re.fullmatch(r"(anthropic|openai)\.[^:]*", name):
        return f"https://bedrock-mantle.{region}.api.aws"
    return f"https://bedrock-runtime.{region}.amazonaws.com"


def _is_gpt(name: str) -> bool:
    return bool(re.search(r"openai\.gpt-\d", name))


def _extra_headers(kind: str) -> dict[str, str]:
    named, variable = _HEADERS[kind]
    lines = (line.partition(":") for line in os.environ.get(variable, "").splitlines())
    custom = {name.strip(): value.strip() for name, colon, value in lines if colon}
    secrets.add(secrets.among({name: value.removeprefix("Bearer ") for name, value in custom.items()}))
    headers = {name: value for name, one in named.items() if (value := _first_set(one))} | custom
    if not all(re.fullmatch(r"[\w.-]+:[ -~]*", ":".join(one), re.ASCII) for one in headers.items()):
        names = ", ".join([*named.values(), variable])
        raise UlmusError(f"A header has an odd character in it. Set it again, in {names}.")
    return headers


def _first_set(*variables: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")
