"""Failed children, grouped by status and by reason."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ulmus.core.records import Individual

_REASONS = 1000  # kept for each status
_EXCEPTION = re.compile(r"\b[A-Z]\w*(?:Error|Exception)\b.*")
_PARTICULARS = re.compile(
    r"""-?\d+(?:\.\d+)?|(?<!\w)'[^'\n]*'|"[^"\n]*"|`[^`\n]*`"""
)  # numbers and quotations
_PLACE_OR_HINT = re.compile(r" \(line .*|\. Did you mean.*")


@dataclass
class Failure:
    count: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Individual] = field(default_factory=dict)

    def commonest(self, most: int) -> tuple[list[tuple[int, Individual]], int]:
        """So many reasons, each as its count and an example, and how many children had another."""
        shown = [(count, self.examples[reason]) for reason, count in self.reasons.most_common(most)]
        return shown, self.count - sum(count for count, _ in shown)


class Failures:
    """Counts failed children by status and reason."""

    def __init__(self, individuals: Iterable[Individual] = ()) -> None:
        self._found: dict[str, Failure] = {}
        self.add(individuals)

    def add(self, individuals: Iterable[Individual]) -> None:
        for individual in (one for one in individuals if not one.is_valid):
            failure = self._found.setdefault(individual.status, Failure())
            failure.count += 1
            reason = _reason(individual.feedback)
            if reason in failure.reasons or len(failure.reasons) < _REASONS:
                failure.reasons[reason] += 1
                failure.examples.setdefault(reason, individual)

    def by_status(self) -> list[tuple[str, Failure]]:
        """Each status with its failures, the commonest first."""
        return sorted(self._found.items(), key=lambda item: -item[1].count)


def _reason(feedback: str) -> str:
    """What failures of one kind share: the exception, or else all the feedback, without numbers and names."""
    exception = _EXCEPTION.search(feedback)
    line = exception[0] if exception else feedback
    return _PARTICULARS.sub("", _PLACE_OR_HINT.sub("", line))
