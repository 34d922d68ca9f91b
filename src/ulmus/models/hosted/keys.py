"""Finding a model's key, and naming where it came from without showing it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from ulmus.core.errors import UlmusError
from ulmus.models.spec import ModelSpec


@dataclass(frozen=True)
class Key:
    value: str = field(repr=False)  # empty if there is none
    source: str
    needed: bool  # a server of one's own may take none

    @property
    def remedy(self) -> str:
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
    return Key(value, source, needed)
