"""Finding a model's key, and naming where it came from without showing it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ulmus.core.errors import UlmusError
from ulmus.models.spec import ModelSpec

# What marks a key as issued by a maker, and that maker's domain.
_ISSUED = {r"^sk-(proj|svcacct|admin)-|T3BlbkFJ": "openai.com", r"^sk-ant-": "anthropic.com"}
_ADDRESS_VARIABLES = "OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL"


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)  # empty if there is none
    source: str
    needed: bool  # a server of one's own may take none
    withheld: bool = False  # the variable holds a maker's key, and the address is someone else's

    @property
    def remedy(self) -> str:
        if self.withheld:
            return (
                f"The key in {self.source} is for its maker, and was not sent. "
                f"Name the variable with this service's key in --api-key-env, even if that is {self.source}"
            )
        return f"Put a valid key in {self.source}" if self.value else f"Set {self.source} to its key"

    @property
    def sent(self) -> str:
        return self.value or "none"  # the SDKs insist on one


def find_key(spec: ModelSpec, variables: Sequence[str], *, needed: bool) -> Key:
    """The key that was given outright, or else the first of the variables that is set."""
    names = [spec.api_key_env] if spec.api_key_env else variables
    source = next((name for name in names if os.environ.get(name, "").strip()), names[0])
    value = os.environ.get(source, "")
    if spec.api_key and not spec.api_key_env:
        source, value = "the setting api_key", spec.api_key
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        raise UlmusError(f"The key in {source} has a line break or an odd character in it. Paste it again.")
    if not (spec.api_key or spec.api_key_env) and spec.api_base and _is_for_another(value, spec.api_base):
        return Key("", source, needed=False, withheld=True)
    return Key(value, source, needed)


def _is_for_another(key: str, address: str) -> bool:
    """An address that stands beside the key in the environment is where the user wants it to go."""
    host = urlsplit(address).hostname
    if host in (urlsplit(os.environ.get(name, "").strip()).hostname for name in _ADDRESS_VARIABLES):
        return False
    return any(re.search(mark, key) and not f".{host}".endswith(f".{home}") for mark, home in _ISSUED.items())
