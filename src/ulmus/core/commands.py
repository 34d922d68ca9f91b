"""The commands that a person gives a live run, and the children and preferences that follow from them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from ulmus.core import secrets
from ulmus.core.errors import UsageError
from ulmus.core.records import MAX_GENOME, Individual

PERSON = "person"  # the operator of a child that a person commanded
FAVOURED_SHARE = 0.5  # of the children, whose parent is one of the favoured
MAX_INSTRUCTION = 4000  # characters

Kind = Literal["mutate", "cross", "edit", "favour", "ban", "release", "pause", "resume", "extend"]
_PARENTS = {"cross": 2, "pause": 0, "resume": 0, "extend": 0}  # the others name one
_TAKEN_BY = {"instruction": ("mutate", "cross"), "genome": ("edit",), "more": ("extend",)}


def _typed(text: str) -> str:
    if secrets.holds_a_key(text):
        raise ValueError("It seems to hold a key, which would be logged and sent to the model. Remove it")
    return re.sub(r"\r\n?", "\n", text)


_Typed = Annotated[str, AfterValidator(_typed)]


class Command(BaseModel):
    """One command: to make a child, to favour or ban a parent, or to pause or extend the run."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Kind
    parents: tuple[Annotated[int, Field(ge=0, le=10**12)], ...] = ()
    instruction: _Typed = Field(default="", max_length=MAX_INSTRUCTION)
    genome: _Typed = Field(default="", max_length=MAX_GENOME)
    more: int = Field(default=0, ge=0, le=10**7)  # children, or POET's iterations, to extend by

    @model_validator(mode="after")
    def _whole(self) -> Self:
        wanted = _PARENTS.get(self.kind, 1)
        if not len(set(self.parents)) == len(self.parents) == wanted:
            names = ("no individual", "one individual", "two different individuals")[wanted]
            raise ValueError(f"A command to {self.kind} names {names}")
        for name, kinds in _TAKEN_BY.items():
            if getattr(self, name) and self.kind not in kinds:
                raise ValueError(f"A command to {self.kind} takes no {name}")
        if self.kind == "edit" and not self.genome.strip():
            raise ValueError("The edited genome is empty")
        if self.kind == "extend" and not self.more:
            raise ValueError("Say by how many to extend the run")
        return self

    @property
    def breeds(self) -> bool:
        return self.kind in ("mutate", "cross", "edit")

    @property
    def paces(self) -> bool:
        return self.kind in ("pause", "resume", "extend")

    def named(self, find: Callable[[int], Individual | None]) -> tuple[Individual, ...]:
        """Find the individuals that the command names. Raises `UsageError` if one cannot be a parent."""
        parents = []
        for id in self.parents:
            if (parent := find(id)) is None:
                raise UsageError(f"The run has no individual {id}.")
            if not parent.ok and not (self.kind == "edit" and parent.genome):
                raise UsageError(f"Individual {id} is not valid ({parent.status}), so it cannot be a parent.")
            parents.append(parent)
        return tuple(parents)


@dataclass(frozen=True)
class LoggedCommand:
    """A command as the run took it, with the moment from which it holds or why it was refused.

    It holds its parents whole, since a replay comes to it before it has committed them again.
    """

    name: str
    command: Command
    at: int  # the id from which it holds, and that of its child; in POET, an iteration
    parents: tuple[Individual, ...] = ()
    refusal: str = ""

    @property
    def makes_child(self) -> bool:
        return self.command.breeds and not self.refusal


@dataclass(frozen=True)
class Preferences:
    favoured: tuple[Individual, ...] = ()
    banned: frozenset[int] = frozenset()


class Steering:
    """A run's logged commands, arranged to say which children they make and which parents they prefer."""

    def __init__(self, logged_commands: Iterable[LoggedCommand] = ()) -> None:
        self.commanded: dict[int, list[LoggedCommand]] = {}  # those that make a child, by their `at`
        self._preferences: list[LoggedCommand] = []
        for logged_command in logged_commands:
            self.add(logged_command)

    def add(self, logged_command: LoggedCommand) -> None:
        if logged_command.makes_child:
            self.commanded.setdefault(logged_command.at, []).append(logged_command)
        elif logged_command.parents:
            self._preferences.append(logged_command)

    @property
    def moments(self) -> set[int]:
        return {*self.commanded, *(logged_command.at for logged_command in self._preferences)}

    def preferences(self, at: float) -> Preferences:
        latest = {one.parents[0].id: one for one in self._preferences if one.at <= at}.values()
        return Preferences(
            tuple(one.parents[0] for one in latest if one.command.kind == "favour"),
            frozenset(one.parents[0].id for one in latest if one.command.kind == "ban"),
        )

    def vacant(self, start: int) -> int:
        """The first id from `start` on that no commanded child has."""
        while start in self.commanded:
            start += 1
        return start
