"""Noticing that a hosted model's replies are of no use, before the whole budget is spent on them."""

from collections import Counter, deque
from collections.abc import Mapping

from ulmus.core.model import BilledModel, Model
from ulmus.core.records import Individual, Status
from ulmus.run.log import Log

# Failures in a row that end a run. A strong model fails two times in five, so these do not come by chance.
_ALL_REASONING = 3, 10  # the dearest: paid for, and all reasoning. Before and after a run has a valid child
_NO_CHILD = 20
_NONE_VALID = 60  # only if they cost money, since a small model on one's own server may fail so often
_QUOTED = 200  # characters
_REMEDIES = {
    Status.UNPARSED: "Check the prompt with --dry-run, or try another --operator or --model",
    Status.REFUSED: "Reword the task's description, or try another --model",
    Status.TOO_LONG: "Use a model with a longer context",
    Status.DUPLICATE: "The model has run out of ideas: try another --model, or a higher temperature",
    Status.TIMEOUT: "Raise --timeout, or say in the task's description how long a program may take",
}
_USUAL_REMEDY = "Say in the task's description what a child has to do, and what it may import"


class FailureStreak:
    """Counts the failures in a row among the children that hosted models make in one session."""

    def __init__(self, log: Log, models: Mapping[str, Model]) -> None:
        self._log, self._models = log, models
        self._failures: deque[tuple[Individual, str]] = deque(maxlen=_NONE_VALID)  # each with its last reply
        self._all_reasoning = self._no_child = self._paid = 0
        self._has_valid = log.progress(len(log) - 1).valid > 0
        self.verdict = ""  # the diagnosis, once there have been enough failures to stop

    def add(self, child: Individual) -> None:
        model = self._models.get(child.model or "")
        if not model or not model.hosted:
            return
        if child.ok:
            self._has_valid = True
            self._all_reasoning = self._no_child = self._paid = 0
            self._failures.clear()
            return
        reply = next((reply for _, reply in reversed(self._log.calls(child.id, child.operator))), None)
        self._failures.append((child, reply.text.strip()[:_QUOTED] if reply else ""))
        self._all_reasoning = self._all_reasoning + 1 if reply and reply.only_reasoning else 0
        self._no_child = 0 if child.genome else self._no_child + 1
        self._paid += bool(reply and isinstance(model, BilledModel) and model.may_bill)
        is_dear = min(self._all_reasoning, self._paid) >= _ALL_REASONING[self._has_valid]
        if is_dear or self._no_child >= _NO_CHILD or self._paid >= _NONE_VALID:
            self.verdict = self.diagnosis()

    def diagnosis(self) -> str:
        """What went wrong with the latest children, and what to do. Empty if the last one was valid."""
        if not self._failures:
            return ""
        if self._all_reasoning >= min(_ALL_REASONING[0], len(self._failures)):
            return (
                f"{self._failures[-1][0].model} was cut off while it was still reasoning, with all the room "
                "that it can have. Give a lower --reasoning-effort, or another --model"
            )
        [(status, count)] = Counter(child.status for child, _ in self._failures).most_common(1)
        child, reply = next(one for one in reversed(self._failures) if one[0].status == status)
        said = f" {child.model} replied {reply!r}." if status == Status.UNPARSED else ""
        feedback = " ".join(child.feedback.split())[-_QUOTED:].rstrip(".")
        return (
            f"Of the model's last children, {count} of {len(self._failures)} had the status {status} and "
            f"none was valid. Individual {child.id}: {feedback}.{said} "
            + _REMEDIES.get(status, _USUAL_REMEDY)
        )
