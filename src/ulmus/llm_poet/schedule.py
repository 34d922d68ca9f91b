"""When POET transfers agents and makes environments, and which of those it admits."""

from typing import Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from ulmus.core.fields import lowered


class Schedule(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    iterations: int = Field(ge=1, le=10**7)
    seed: int = 0
    population: int = Field(ge=1, le=1000)
    initial: int = Field(1, ge=1, le=1000)  # pairs at the start, of which the generator makes any that lack
    transfer_every: int = Field(ge=1)
    reproduce_every: int = Field(ge=1)
    children: int = Field(ge=1, le=1000)  # at each reproduction, of which one is admitted
    batch: int | None = Field(None, ge=1, le=1000)  # children at a time, until one is viable; or all at once
    ready: float | Literal["half"]  # the score from which a pair has children, or the better half
    criterion: tuple[float, float]  # a child's agent has to score within it; above it, a terrain is solved
    enhanced: bool = True  # without it, every new child is admitted, and a transfer has one stage

    @field_validator("ready", "criterion", mode="wrap")
    @classmethod
    def _with_example(
        cls, value: object, check: ValidatorFunctionWrapHandler, field: ValidationInfo
    ) -> object:
        try:
            return check(lowered(value) if isinstance(value, str) else value)
        except ValidationError:
            wanted = "a score, or half" if field.field_name == "ready" else "two scores, such as [0.5, 5]"
            raise ValueError(f"It should be {wanted}") from None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.criterion[0] >= self.criterion[1]:
            raise ValueError("The criterion is the lowest score and then a higher one")
        if self.initial > self.population:
            raise ValueError("There cannot be more initial pairs than the population holds")
        return self
