"""What an archive has to do, whether it is built in or the user's own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING

from ulmus.core.records import Individual

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Archive(ABC):
    """Decides which individuals a run keeps. Subclass it, and give an object to `evolve` as `archive`.

    Only `add` is required. Keep all state in the object's attributes: to resume a run, Ulmus puts them back
    as they were at first, and adds the run's individuals again.
    """

    @abstractmethod
    def add(self, individual: Individual) -> Sequence[Individual]:
        """Offer a newcomer to the archive, and return the individuals that the archive drops.

        Return `[]` if it simply enters, `[rival]` if it displaces one, and `[individual]` to refuse it.
        """

    def sample(self, rng: Random) -> Individual | Sequence[Individual]:
        """Draw a member to be a parent, or a list of them. Without this method, every member is as likely."""
        raise NotImplementedError

    def draw(self, axes: "Axes") -> None:
        """Draw the archive on Matplotlib axes, for the report and the page."""
        raise NotImplementedError


def has_entered(individual: Individual, dropped: Sequence[Individual]) -> bool:
    """Whether the archive kept a newcomer, given what `add` returned."""
    return all(one.id != individual.id for one in dropped)
