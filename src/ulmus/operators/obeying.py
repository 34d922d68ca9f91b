"""Which of a run's models and operators carries out a person's order."""

from collections.abc import Sequence
from dataclasses import replace

from ulmus.core.commands import Command
from ulmus.core.errors import UsageError
from ulmus.core.task import Brief
from ulmus.operators.variation import Arm


def check_model(command: Command, *, has_model: bool) -> None:
    needs_model = command.kind == "cross" or (command.kind == "mutate" and command.instruction)
    if needs_model and not has_model:
        wish = "cross two" if command.kind == "cross" else "follow an instruction"
        raise UsageError(
            f"This run has no model, so it cannot {wish}. Edit by hand, or mutate with no words."
        )


def arm_for(command: Command, arms: Sequence[Arm], brief: Brief) -> Arm:
    """Of the model that best follows instructions, and among equals of the one that gets the most jobs."""
    arm = max(arms, key=lambda arm: (arm.instructed, bool(arm.model), not arm.founding, arm.weight))
    if not arm.model:
        return arm
    if command.kind == "cross":
        return replace(arm, operator="crossover")
    if arm.instructed:
        return arm if arm.operator == "replace" else replace(arm, operator="rewrite")
    return replace(arm, operator=brief.obeying or arm.operator)
