"""Expands `${VARIABLE}` in a config's addresses and model names.

Both are printed, logged and sent, and the config may be a stranger's. So only a variable whose name says
that it holds a model's address or name is read, and only in a place where that belongs.
"""

import os
import re
from urllib.parse import urlsplit, urlunsplit

from ulmus.core.errors import UsageError
from ulmus.models.spec import Service
from ulmus.run.settings import validate

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_OWNER = r"(?:(?:OPENAI|AZURE|AZURE_OPENAI|LOCAL_OPENAI|LOCAL|CUSTOM|LLM|LITELLM|VLLM|OLLAMA|MODEL)_)?"
_WHOLE, _HOST, _PORT = (
    rf"\$\{{{_OWNER}(?:{names})\}}" for names in ("BASE_URL|API_BASE|API_URL|ENDPOINT", "HOST", "PORT")
)
_ADDRESS = re.compile(rf"(?:{_WHOLE}|https?://(?:{_HOST}|[\w.-]+)(?::(?:{_PORT}|\d+))?)(?:/[^$]*)?")
_NAME = re.compile(r"[^$@]*\$\{(?:\w+_)?MODEL(?:_NAME|_ID)?\}[^$@]*")


class Unusable(Exception):
    """Raised for a model or address that cannot be used. The reason never quotes a variable's value."""


def address(written: str) -> str:
    """The address, with its variables filled in. Azure's `api-version` is dropped, as its v1 needs none."""
    if _VARIABLE.search(written := written.strip()) and not _ADDRESS.fullmatch(written):
        raise Unusable(f"its address uses {_names(written)}, which a folder may not read there")
    filled = _filled(written)
    try:
        if re.fullmatch(r"api-version=[\w-]+", (parts := urlsplit(filled)).query):
            filled = urlunsplit(parts._replace(query=""))
        return validate(Service, {"api_base": filled}).api_base or ""
    except (UsageError, ValueError):
        source = f"the address from {_names(written)}" if _VARIABLE.search(written) else "its api_base"
        raise Unusable(f"{source} is no plain URL, with neither password nor query") from None


def model_name(written: str) -> str:
    if _VARIABLE.search(written) and not _NAME.fullmatch(written):
        raise Unusable(f"a folder may not read {_names(written)} there")
    return _filled(written).strip()


def _filled(text: str) -> str:
    if unset := [name for name in _VARIABLE.findall(text) if not os.environ.get(name, "").strip()]:
        raise Unusable(f"{unset[0]} is not set")
    return _VARIABLE.sub(lambda found: os.environ[found[1]].strip(), text)


def _names(text: str) -> str:
    return " and ".join(_VARIABLE.findall(text))[:100]
