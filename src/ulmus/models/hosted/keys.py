"""Finding a model's key, deciding whether it may go to an address, and naming it without showing it."""

import ipaddress
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import Field

from ulmus.core import secret_shapes
from ulmus.core.errors import UlmusError
from ulmus.models.spec import ModelSpec

AWS_REGION = r"[a-z]{2}(-[a-z]+)+-\d"

# By a maker's domain: the variables that hold its keys, and what marks a key as issued by it.
_MAKERS = {
    "openai.com": ("", r"^sk-(proj|svcacct|admin)-|T3BlbkFJ"),
    "anthropic.com": ("ANTHROPIC_API_KEY", r"^sk-ant-"),
    "generativelanguage.googleapis.com": ("GEMINI_API_KEY GOOGLE_API_KEY", r"^AIza"),
    "openrouter.ai": ("OPENROUTER_API_KEY", r"^sk-or-"),
    "api.groq.com": ("GROQ_API_KEY", r"^gsk_"),
    "api.x.ai": ("XAI_API_KEY", r"^xai-"),
    "api.cohere.ai": ("CO_API_KEY COHERE_API_KEY", ""),
    "api.deepseek.com": ("DEEPSEEK_API_KEY", ""),
    "api.mistral.ai": ("MISTRAL_API_KEY", ""),
    "api.together.xyz": ("TOGETHER_API_KEY", ""),
    "Bedrock": ("AWS_BEARER_TOKEN_BEDROCK", r"^ABSK|^bedrock-api-key-"),
    "your Azure resource": ("AZURE_OPENAI_API_KEY AZURE_API_KEY", ""),  # its domain is open to anyone
}
_BEDROCK = re.compile(
    rf"https://bedrock-(runtime\.{AWS_REGION}\.amazonaws\.com|mantle\.{AWS_REGION}\.api\.aws)"
)
# The variables in which people keep the key of any service that speaks the protocol.
_OF_ANY_MAKER = re.compile(
    r"((OPENAI|LOCAL_OPENAI|LOCAL|CUSTOM|LLM|LITELLM|VLLM|LLAMA|OLLAMA|TRITON)_)?API_KEY"
)
_ADDRESS_VARIABLES = "OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL"
# The variables whose address is for one variable's key alone.
_ADDRESS_OF = {
    "AZURE_OPENAI_API_KEY": "AZURE_OPENAI_ENDPOINT AZURE_API_ENDPOINT",
    "AZURE_API_KEY": "AZURE_OPENAI_ENDPOINT AZURE_API_ENDPOINT",
    "AWS_BEARER_TOKEN_BEDROCK": "AWS_BEDROCK_BASE_URL",
    "VLLM_API_KEY": "VLLM_BASE_URL",
}


class UnapprovedSpec(ModelSpec):
    """A model whose key's variable or address comes from a file that the user may not have written."""

    is_users_address: bool = Field(exclude=True)


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)  # empty if there is none
    source: str
    needed: bool  # a server of one's own may take none
    withheld: str = ""  # why what the variable holds is not sent

    @property
    def remedy(self) -> str:
        if self.withheld:
            return (
                f"{self.source} was not sent: {self.withheld}. If you trust that address, "
                f"name the variable with its key in --api-key-env, even if that is {self.source}"
            )
        return f"Put a valid key in {self.source}" if self.value else f"Set {self.source} to its key"

    @property
    def sent(self) -> str:
        return self.value or "none"  # some servers want a key, though any will do


def find_key(spec: ModelSpec, variables: Sequence[str], address: str, *, needed: bool) -> Key:
    """The key that was given outright, or else the first of the variables that is set."""
    names = [spec.api_key_env] if spec.api_key_env else variables
    source = next((name for name in names if os.environ.get(name, "").strip()), names[0])
    value = os.environ.get(source, "")
    if spec.api_key and not spec.api_key_env:
        source, value = "the setting api_key", spec.api_key
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        raise UlmusError(f"The key in {source} has a line break or an odd character in it. Paste it again.")
    if value and (reason := _objection(spec, source, value, address)):
        return Key("", source, needed or bool(_maker_at(address)), reason)
    return Key(value, source, needed)


def origin(address: str) -> str:
    """The scheme, host and port."""
    parts = urlsplit(address.strip())
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"


def _objection(spec: ModelSpec, variable: str, key: str, address: str) -> str:
    """An address that stands beside the keys in the environment is where the user wants them to go."""
    place = origin(address)
    names = *_ADDRESS_VARIABLES, *_ADDRESS_OF.get(variable, "").split()
    is_exported = place in (origin(os.environ.get(name, "")) for name in names)
    issuer = next((maker for maker, (_, mark) in _MAKERS.items() if mark and re.search(mark, key)), None)
    owner = next((maker for maker, (names, _) in _MAKERS.items() if variable in names.split()), None)
    if not isinstance(spec, UnapprovedSpec):
        is_implied = spec.api_base and not (spec.api_key or spec.api_key_env or is_exported)
        # Another maker's key in OPENAI_API_KEY was put there to be sent to the address given.
        is_tied = issuer is not None and issuer in ("openai.com", "anthropic.com", owner)
        is_astray = is_tied and issuer != _maker_at(address)
        return f"its key is for {issuer}, and not for {place}" if is_implied and is_astray else ""
    chosen = f"the task's folder or the stored run would send it to {place}"
    is_other_secret = not (issuer or key.startswith("sk-")) and any(secret_shapes.keys_in(key))
    if not owner and (is_other_secret or not _OF_ANY_MAKER.fullmatch(variable)):
        return f"{chosen}, and it is not known as a model's key"
    if maker := issuer or owner:
        return "" if is_exported or maker == _maker_at(address) else f"{chosen}, and its key is for {maker}"
    is_known = is_exported or spec.is_users_address or _maker_at(address) or _is_local(address)
    return "" if is_known else f"{chosen}, which is neither a known service nor on your network"


def _maker_at(address: str) -> str | None:
    place = origin(address).removesuffix(":443")
    if _BEDROCK.fullmatch(place):
        return "Bedrock"
    return next(
        (one for one in _MAKERS if re.fullmatch(rf"https://([\w-]+\.)*{re.escape(one)}", place)), None
    )


def _is_local(address: str) -> bool:
    host = urlsplit(address).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(re.fullmatch(r"[a-z][a-z0-9_-]*|[a-z0-9_.-]+\.(local|localhost|internal)", host))
