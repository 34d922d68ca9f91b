"""Failed children, grouped by status and by reason."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ulmus.core.records import Individual

_REASONS = 1000  # kept for each status


@dataclass
class Failure:
    count: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Individual] = field(default_factory=dict)


class Failures:
    """Counts failed children by status and reason. Reasons that differ only in numbers count as one."""

    def __init__(self, individuals: Iterable[Individual] = ()) -> None:
        self._found: dict[str, Failure] = {}
        self.add(individuals)

    def add(self, individuals: Iterable[Individual]) -> None:
        for individual in (one for one in individuals if not one.ok):
            failure = self._found.setdefault(individual.status, Failure())
            failure.count += 1
            reason = re.sub(r"-?\d+(?:\.\d+)?", "", individual.feedback)
            if reason in failure.reasons or len(failure.reasons) < _REASONS:
                failure.reasons[reason] += 1
                failure.examples.setdefault(reason, individual)

    def by_status(self) -> list[tuple[str, Failure]]:
        """Each status with its failures, the commonest first."""
        return sorted(self._found.items(), key=lambda item: -item[1].count)
