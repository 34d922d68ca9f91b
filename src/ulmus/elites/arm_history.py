"""Which arms make which children, in a run whose models were changed on the way."""

from collections.abc import Sequence
from dataclasses import dataclass

from ulmus.operators.variation import Arm


@dataclass(frozen=True)
class FormerArms:
    """Arms that the run no longer uses. They keep the jobs that they had done, or had been paid for."""

    arms: tuple[Arm, ...]
    stop: int  # they made the individuals before this id
    answered: tuple[int, ...] = ()  # and those later ones whose replies were in the log


@dataclass(frozen=True)
class ArmHistory:
    """A run's sets of arms, the oldest first."""

    present: Sequence[Arm]  # empty from a change until the next child is wanted
    former: Sequence[FormerArms] = ()

    @property
    def arms(self) -> list[Arm]:
        return [*(arm for one in self.former for arm in one.arms), *self.present]

    def of(self, id: int) -> tuple[int, Sequence[Arm]]:
        """The number of the set of arms that makes this individual, and its arms."""
        for number, one in enumerate(self.former):
            if id < one.stop or id in one.answered:
                return number, one.arms
        return len(self.former), self.present or self.former[-1].arms
