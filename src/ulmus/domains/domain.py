"""A task as a class: the public `Domain`, and what the built-in domains add to it."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from ulmus.core.errors import unknown
from ulmus.core.fields import listed, wrong_setting
from ulmus.core.records import Individual, Score
from ulmus.core.task import Artist, Instruction, Task

File = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class Domain(BaseModel):
    """A task as a class. Subclass it with `seeds` and a `score` method, and give an instance to `evolve`.

    An attribute with a type annotation is an option: the constructor takes it by name, and checks its type.
    The attributes below need no annotation, and each may be a property that depends on the options.

    A subclass may also have the methods `draw(individual, axes)`, which draws on a Matplotlib axes,
    and `held_out(candidate)`, a second scorer that steers nothing.

    Attributes:
        seeds: The programs or texts to start from.
        description: Tells the model what is wanted.
        language: "python", which is the default, "text", or another language, such as "c".
        minimize: Whether a lower fitness is better.
        measures: The axes of the map, as in `{"height": (0, 50), "width": (0, 70, 14)}`.
        operators: The operators that make its children, unless `evolve` is given others.
        noisy: Whether a candidate's score varies from one evaluation to the next.
        stages: Cheap scorers, each with the score that a candidate has to reach.
        instruction: What the model is told to do, in place of an operator's own words.
        name: Names the run. By default it is the name of the class, in lower case.
    """

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True
    )

    if not TYPE_CHECKING:  # so that a subclass may make each a value, a property or an option
        seeds: ClassVar[Any]
        description: ClassVar[Any]
        language: ClassVar[Any]
        minimize: ClassVar[Any]
        measures: ClassVar[Any]
        operators: ClassVar[Any]
        noisy: ClassVar[Any]
        stages: ClassVar[Any]
        instruction: ClassVar[Any]
        name: ClassVar[str]

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise wrong_setting(error) from None

    @model_validator(mode="before")
    @classmethod
    def _known_options(cls, given: Any) -> Any:
        if strange := [name for name in given if name not in cls.model_fields]:
            kind = f"option of {getattr(cls, 'name', cls.__name__)}"
            raise unknown(kind, strange[0], cls.model_fields, "Give the run's settings to evolve.")
        return given

    @abstractmethod
    def score(self, candidate: Any, /) -> Score | float:
        """Score a `Program`, or a string if the language is "text", as a scoring function does."""


class BuiltInDomain(Domain):
    """A domain that ships with Ulmus. Its options are settings too, and are stored with the run.

    So whoever reads the run can make the domain again, and draw from what is stored.
    """

    name: ClassVar[str]
    operators: ClassVar[tuple[str, ...]] = ()  # its methods that are operators
    defaults: ClassVar[Mapping[str, Any]] = {}  # of the run's settings
    files: ClassVar[tuple[str, ...]] = ()  # its options that name a file, whose content is in the fingerprint
    scripts: ClassVar[tuple[str, ...]] = ()  # and those that may name a Python file
    formats: ClassVar[tuple[str, ...]] = ()  # that `export` writes

    seeds: Annotated[tuple[str | Path, ...], BeforeValidator(listed)] = Field((), max_length=10_000)
    instruction: Annotated[Instruction, BeforeValidator(listed)] = ()

    @property
    def known(self) -> Mapping[str, float]:
        """Scores to compare with, by name, on the scale of the held-out score if there is one."""
        return {}

    @abstractmethod
    def task(self) -> Task:
        """The task, with its own seeds. Its `fingerprint` changes with its data or its way of scoring."""

    @abstractmethod
    def artist(self) -> Artist:
        """What draws its individuals. It opens none of the user's files, since the run may be another's."""

    def own_seeds(self) -> list[str]:
        """The seeds that it starts from, unless `seeds` are given."""
        return list(self.task().seeds)

    def export(self, format: str, individuals: Iterable[Individual]) -> Iterable[str]:
        """The text of a file in one of its `formats`, in pieces."""
        raise NotImplementedError

    def hooks(self) -> tuple[Callable[..., Any], ...]:
        """The user's functions among its options, which count as part of the scorer."""
        return ()


# Its options have to fit in JSON. The fingerprints of users' subclasses also hold this configuration.
del BuiltInDomain.model_config["arbitrary_types_allowed"]
