"""What POET gained over PPO alone, terrain by terrain."""

import math

import numpy as np
from pydantic import BaseModel, Field, computed_field

from ulmus.core.confirmation import critical_t


class Gain(BaseModel):
    id: int
    steps: int  # of each control
    poet: float
    controls: list[float] = Field(min_length=1)  # the best score of each


class Gains(BaseModel):
    digest: str  # of the run
    match: str  # whose steps a control got: the pair's, or the lineage's
    terrains: list[Gain] = Field(min_length=1)

    @property
    def differences(self) -> list[float]:
        return [one.poet - max(one.controls) for one in self.terrains]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def mean(self) -> float:
        return float(np.mean(self.differences))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def margin(self) -> float | None:
        """Half of Student's 95 % interval. Terrains of one run are related, so it is on the narrow side."""
        if (count := len(self.terrains)) < 2:
            return None
        return float(critical_t(count - 1, 0.025) * np.std(self.differences, ddof=1) / math.sqrt(count))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def skewness(self) -> float | None:
        offsets = np.array(self.differences) - self.mean
        return float(np.mean(offsets**3) / offsets.std() ** 3) if len(offsets) > 2 and offsets.any() else None
