"""The parts of a search that the user gave as objects: operators, a selection rule and an archive."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ulmus.run.settings import OWN
from ulmus.tasks.fingerprint import fingerprint


@dataclass(frozen=True)
class OwnParts:
    operators: Mapping[str, Any] = field(default_factory=dict)  # by name
    selection: Callable[..., Any] | None = None
    archive: Any = None

    def fingerprints(self) -> dict[str, str]:
        """For the header, by the words that an error uses for each part."""
        parts = {f"operator {name}": operator for name, operator in self.operators.items()}
        parts |= {"selection rule": self.selection, "archive": self.archive}
        return {name: fingerprint(part) for name, part in parts.items() if part is not None}


def take_parts(given: Mapping[str, Any]) -> tuple[dict[str, Any], OwnParts]:
    """The settings with a name in place of each part that is an object, and those objects."""
    settings = dict(given)
    objects = {
        name: given[name] for name in ("selection", "archive") if not isinstance(given.get(name, ""), str)
    }
    settings |= dict.fromkeys(objects, OWN)
    return settings, OwnParts({}, objects.get("selection"), objects.get("archive"))
