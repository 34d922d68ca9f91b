"""Tracks which keys and addresses the user has named, as opposed to a task's folder or a stored run.

They are remembered outside any run's folder, since whoever made that could have written anything in it.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ulmus.core.fields import listed
from ulmus.models import KINDS
from ulmus.models.hosted.keys import UnapprovedSpec, origin
from ulmus.models.spec import ModelSpec, Service
from ulmus.run.settings import validate

_MODELS = "model", "judge", "caption_model"


class Approvals:
    """The addresses and keys that the user has approved, in the `given` settings or an earlier session."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._of_all = validate(Service, given)
        values = filter(None, map(given.get, _MODELS))
        entries: list[Any] = [
            one for value in values for one in ([value] if isinstance(value, ModelSpec) else listed(value))
        ]
        texts = (one for one in given.values() if isinstance(one, str))  # a domain's setting may name a model
        hosted = "|".join(kind for kind in KINDS if kind != "hf")
        entries += [text for text in texts if re.fullmatch(rf"(?i)({hosted}):\S+", text)]
        specs = [validate(ModelSpec, one) for one in entries]
        self._variables = {(spec.name, spec.api_key_env) for spec in specs}
        self._addresses: set[str] = set()
        for service in (self._of_all, *specs):
            self.approve_address(service.api_base)

    def approve_address(self, address: str | None) -> None:
        if address:
            self._addresses.add(origin(address))
            _remember(origin(address))

    def checked(self, spec: ModelSpec) -> ModelSpec:
        """Give the spec, marked as unapproved unless the user chose its key. Remembers such a choice."""
        place = origin(spec.api_base) if spec.api_base else spec.name.partition(":")[0]
        is_users_address = place in self._addresses or os.path.exists(_record(place))
        if variable := spec.api_key_env:
            if variable == self._of_all.api_key_env or (spec.name, variable) in self._variables:
                _remember(f"{variable} {place}")
                return spec
            if os.path.exists(_record(f"{variable} {place}")):
                return spec
        elif spec.api_key or not spec.api_base or is_users_address:
            return spec
        return UnapprovedSpec.model_construct(**dict(spec), is_users_address=is_users_address)


def _record(choice: str) -> Path:
    """The path of the empty file that records a choice. With a file each, runs need no lock."""
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(home, "ulmus", "approved", hashlib.sha256(choice.encode(errors="replace")).hexdigest())


def _remember(choice: str) -> None:
    with contextlib.suppress(OSError):  # a later resume then asks for the flag
        if not (record := _record(choice)).exists():
            record.parent.mkdir(0o700, parents=True, exist_ok=True)
            record.touch()
