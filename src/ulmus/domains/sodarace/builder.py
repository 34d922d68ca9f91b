"""The builder that a walker program uses. This file's text runs in the sandbox, before the candidate.

It only collects numbers. A candidate could replace it, so all checks are made outside, in `body.py`.
"""

import math  # noqa: F401 (programs may use it without an import)


class walker_creator:  # the name that the paper's programs call
    def __init__(self) -> None:
        self.joints: list[list[float]] = []
        self.muscles: list[list[float]] = []

    def add_joint(self, x: float, y: float) -> int:
        """Add a point mass, and return its handle: 0 for the first joint, 1 for the second, and so on."""
        self.joints.append([float(x), float(y)])
        return len(self.joints) - 1

    def add_muscle(self, j0: int, j1: int, amplitude: float = 0, phase: float = 0) -> None:
        """Link two joints. With an amplitude the link's length oscillates; phase is in cycles."""
        self.muscles.append([j0, j1, float(amplitude), float(phase)])

    def get_walker(self) -> dict[str, list[list[float]]]:
        return {"joints": self.joints, "muscles": self.muscles}
