"""A Sodaracer's body: point masses joined by springs, some of which oscillate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

# From a program's units to the world's, as in OpenELM.
SCALE = (75 / 11, 7.04)
AMPLITUDE_SCALE = 1.022727


@dataclass(frozen=True)
class Walker:
    """In world units."""

    joints: NDArray[np.float64]  # (joints, 2)
    links: NDArray[np.int64]  # (links, 2): the joints at each end
    amplitudes: NDArray[np.float64]
    phases: NDArray[np.float64]  # in cycles

    @cached_property
    def lengths(self) -> NDArray[np.float64]:
        spans = self.joints[self.links[:, 0]] - self.joints[self.links[:, 1]]
        return np.asarray(np.hypot(spans[:, 0], spans[:, 1]))

    @property
    def width(self) -> float:
        return float(np.ptp(self.joints[:, 0]))

    @property
    def height(self) -> float:
        return float(np.ptp(self.joints[:, 1]))

    @property
    def mass(self) -> float:
        return len(self.joints) + float(self.lengths.sum()) / 2
