"""The voxel simulator as a Gymnasium environment."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ulmus.core.errors import UsageError, needs_extra
from ulmus.llm_poet.terrains.artist import snapshot
from ulmus.llm_poet.terrains.files import Given, read_robot, read_world
from ulmus.llm_poet.terrains.stretches import draw
from ulmus.llm_poet.terrains.terrain import WIDTH
from ulmus.llm_poet.terrains.walking import ROBOT
from ulmus.physics.voxels.course import EPISODE, Course, Episodes
from ulmus.physics.voxels.lanes import Floats
from ulmus.physics.voxels.stepping import LEAST_ACTION, MOST_ACTION

with needs_extra("VoxelEnv", "simulators"):
    import gymnasium


class VoxelEnv(gymnasium.Env[Floats, ArrayLike]):
    """A soft robot that is rewarded for moving to the right, as in Evolution Gym. Nothing in it is random.

    Args:
        world: A file of Evolution Gym's design tool, rows of H, S and - in a text or a file, or rows of
            voxel types with the top one first. By default, level ground.
        robot: A file of the design tool, or rows of voxel types. By default, POET's.
        start: The cell of the robot's lower left corner. By default, on the ground in column 1.
        render_mode: "rgb_array", or None.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012

    def __init__(
        self,
        world: Given | None = None,
        robot: Given = ROBOT,
        *,
        start: tuple[int, int] | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise UsageError(f"render_mode is 'rgb_array' or None, and not {render_mode!r}.")
        ground = draw([("flat", 1)], WIDTH).world() if world is None else read_world(world)
        course = Course(ground, read_robot(robot), start)
        self._episodes, self._steps, self.render_mode = Episodes(course, 1), 0, render_mode
        self.action_space = gymnasium.spaces.Box(LEAST_ACTION, MOST_ACTION, (course.actuators,), np.float32)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (course.senses,), np.float64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return self._episodes.reset(np.ones(1, bool))[0], {}

    def step(self, action: ArrayLike) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        [seen], [reward], [ended] = self._episodes.step(np.asarray(action)[None])
        self._steps += 1
        return seen, float(reward), bool(ended), self._steps >= EPISODE, {}

    def render(self) -> NDArray[np.uint8] | None:
        return snapshot(self._episodes.course.mesh, self._episodes.positions()) if self.render_mode else None
