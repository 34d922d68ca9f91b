"""The parts of a search that the user gave as objects: operators, a selection rule and an archive."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ulmus.core.errors import UsageError
from ulmus.core.operator import Operator
from ulmus.elites.own_archive import OwnArchive
from ulmus.elites.own_operators import name_operators
from ulmus.elites.own_selection import OwnRule
from ulmus.run.settings import OWN
from ulmus.tasks.fingerprint import fingerprint, fingerprint_with_state


@dataclass(frozen=True)
class OwnParts:
    operators: Mapping[str, Operator] = field(default_factory=dict)  # by name
    selection: Callable[..., Any] | None = None
    archive: OwnArchive | None = None

    def fingerprints(self) -> dict[str, str]:
        """For the header, by the words that an error uses for each part."""
        found = {
            f"operator {name}": fingerprint((one.function, one.parents))
            for name, one in self.operators.items()
        }
        parts = {"selection rule": self.selection, "archive": self.archive and self.archive.archive}
        return found | {name: fingerprint_with_state(one) for name, one in parts.items() if one is not None}

    def rule(self, selection: str | None) -> OwnRule | None:
        """The user's rule for choosing parents, if the setting `selection` calls for one."""
        if self.selection is not None:
            return OwnRule("The selection rule", self.selection)
        if (own := self.archive) and own.samples and selection in (None, "uniform"):
            return OwnRule(f"The archive's {own.name}.sample()", own.archive.sample, takes_elites=False)
        return None


def take_parts(
    given: Mapping[str, Any], domain_operators: Collection[str]
) -> tuple[dict[str, Any], OwnParts]:
    """The settings with a name in place of each part that is an object, and those objects."""
    settings = dict(given)
    objects = {
        name: given[name] for name in ("selection", "archive") if not isinstance(given.get(name, ""), str)
    }
    settings |= dict.fromkeys(objects, OWN)
    if not callable(rule := objects.get("selection")) and rule is not None:
        raise UsageError(f"`selection` is a name or a function(elites, rng), and not {rule!r:.60}.")
    archive = OwnArchive.of(objects["archive"]) if "archive" in objects else None
    operators: dict[str, Operator] = {}
    if "operator" in given:
        settings["operator"], operators = name_operators(given["operator"], domain_operators)
    return settings, OwnParts(operators, rule, archive)
