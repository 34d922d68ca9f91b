"""What every built-in task is: its options, its scorer, and its pictures."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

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
    """The fields are its options. A subclass may add some, and override `score`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    name: ClassVar[str]
    operators: ClassVar[tuple[str, ...]] = ()  # its methods that are operators
    defaults: ClassVar[Mapping[str, Any]] = {}  # of the run's settings
    files: ClassVar[tuple[str, ...]] = ()  # its options that name a file, whose content is in the fingerprint
    scripts: ClassVar[tuple[str, ...]] = ()  # and those that may name a Python file
    formats: ClassVar[tuple[str, ...]] = ()  # that `export` writes

    seeds: Annotated[tuple[str | Path, ...], BeforeValidator(listed)] = Field((), max_length=10_000)
    instruction: Annotated[Instruction, BeforeValidator(listed)] = ()

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise wrong_setting(error) from None

    @model_validator(mode="before")
    @classmethod
    def _known_options(cls, given: Any) -> Any:
        if strange := [name for name in given if name not in cls.model_fields]:
            raise unknown(
                f"option of {cls.name}", strange[0], cls.model_fields, "Give the run's settings to evolve."
            )
        return given

    @abstractmethod
    def task(self) -> Task:
        """With its own seeds. Its `fingerprint` changes when its data or its way of scoring does."""

    @abstractmethod
    def score(self, candidate: Any, /) -> Score: ...

    @abstractmethod
    def artist(self) -> Artist:
        """It opens none of the user's files, since the run may be someone else's."""

    def own_seeds(self) -> list[str]:
        """Those that it starts from, unless `seeds` are given."""
        return list(self.task().seeds)

    def export(self, format: str, individuals: Iterable[Individual]) -> Iterable[str]:
        """The text of a file in one of its `formats`, in pieces."""
        raise NotImplementedError

    def hooks(self) -> tuple[Callable[..., Any], ...]:
        """The user's functions among its options, which count as part of the scorer."""
        return ()
