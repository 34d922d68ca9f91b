"""The task: a robot in a world, rewarded for moving to the right, in any number of episodes at once."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ulmus.core.errors import UsageError
from ulmus.physics.voxels.lanes import LANES, Floats, X, Y, kernel
from ulmus.physics.voxels.mesh import Mesh, weave
from ulmus.physics.voxels.senses import centre, observe, senses
from ulmus.physics.voxels.sleep import Recording, frame, recording
from ulmus.physics.voxels.state import State, blank
from ulmus.physics.voxels.stepping import Flags, restart, step
from ulmus.physics.voxels.world import SIZE, Body, Cell, World

EPISODE = 500  # steps
_PENALTY = 3.0  # for a fall, or an unstable simulation
_RECORDED = 500_000  # points times steps, at 48 bytes each


class Course:
    """Without `start`, the robot's lower left corner is in column 1, on the lowest ground that has room."""

    def __init__(self, world: World, robot: Body, start: Cell | None = None) -> None:
        taken = {cell for body in world.bodies for cell in body.voxels}
        self.start = _start(taken, robot) if start is None else start
        if np.shape(self.start) != (2,) or np.asarray(self.start).dtype.kind not in "iu":
            raise UsageError(f"The start is two whole numbers, such as (1, 7), and not {start!r:.80}.")
        placed = robot.at(self.start)
        if min(self.start) < 0 or self.start[0] >= world.width or self.start[1] > 2 * world.height + 100:
            raise UsageError(f"The start {self.start} is outside the world.")
        if shared := taken & placed.voxels.keys():
            raise UsageError(
                f"From {self.start}, the robot overlaps the world at {min(shared)}. Move its start."
            )
        lowest = min((y for _, y in taken), default=0)
        if max(y for _, y in placed.voxels) < lowest:
            raise UsageError(
                f"From {self.start}, the robot is under the ground, which begins at y = {lowest}."
            )
        self.mesh = weave(placed, world.bodies)
        self.goal = world.width * SIZE
        self.pit = lowest * SIZE or -np.inf  # the floor catches it otherwise
        self.senses, self.actuators = senses(self.mesh), len(self.mesh.driven)

    @cached_property
    def recording(self) -> Recording:
        mesh, frames, live = self.mesh, list[Floats](), np.ones(1, bool)
        state, seen, rest = blank(mesh), np.empty((1, self.senses)), np.ones((1, self.actuators))
        away = mesh._replace(pose=mesh.pose.copy())
        away.pose[mesh.robot, 0] -= 2 * self.goal + 100
        for lane in range(LANES):
            _begin(away, state, lane, seen[0])
        none = recording(mesh, [])
        for _ in range(min(EPISODE, _RECORDED // mesh.sprung) * (len(mesh.islands) > 1)):
            _advance(away, state, none, np.inf, -np.inf, rest, live, seen, np.empty(1))
            if not live[0]:
                break
            frames.append(frame(mesh, state))
        return recording(mesh, frames)


def _start(taken: set[Cell], robot: Body) -> Cell:
    *_, width, height = robot.bounds()
    levels = {y for x, y in taken if 1 <= x <= width}
    return 1, min((y + 1 for y in levels if levels.isdisjoint(range(y + 1, y + 1 + height))), default=0)


class Steps(NamedTuple):
    """A row for each episode."""

    observations: Floats
    rewards: Floats
    ended: Flags  # by a fall, instability or the end of the course; and not by time


class Episodes:
    """One that has ended stands still, with no reward, until it is reset. None depends on another."""

    def __init__(self, course: Course, count: int) -> None:
        self.course, self.count = course, count
        self._states = [blank(course.mesh) for _ in range(0, count, LANES)]
        self._seen, self._live = np.zeros((count, course.senses)), np.zeros(count, bool)
        for state in self._states:
            for lane in range(LANES):
                _begin(course.mesh, state, lane, np.empty(course.senses))
        self.reset(np.ones(count, bool))

    def reset(self, which: Flags) -> Floats:
        """Gives the observations of all."""
        for number in np.flatnonzero(which).tolist():
            _begin(self.course.mesh, self._states[number // LANES], number % LANES, self._seen[number])
        self._live |= which
        return self._seen.copy()

    def step(self, actions: ArrayLike) -> Steps:
        """Each is a goal length for each actuator, as a share of the voxel, and is clipped."""
        course, rewards = self.course, np.zeros(self.count)
        wanted = np.ascontiguousarray(actions, float)
        if wanted.shape != (self.count, course.actuators) or np.isnan(wanted).any():
            raise UsageError(f"An action should be {course.actuators} numbers, and none of them NaN.")
        for group, state in enumerate(self._states):
            own = slice(group * LANES, (group + 1) * LANES)
            _advance(
                course.mesh,
                state,
                course.recording,
                course.goal,
                course.pit,
                wanted[own],
                self._live[own],
                self._seen[own],
                rewards[own],
            )
        return Steps(self._seen.copy(), rewards, ~self._live)

    def positions(self, number: int = 0) -> Floats:
        """Of the mesh's points in that episode."""
        lane = number % LANES
        return self._states[number // LANES].position[:, [X + lane, Y + lane]]


@kernel
def _begin(mesh: Mesh, state: State, lane: int, seen: Floats) -> None:
    restart(mesh, state, lane)
    observe(mesh, state, lane, seen)


@kernel
def _advance(
    mesh: Mesh,
    state: State,
    recorded: Recording,
    goal: float,
    pit: float,
    actions: Floats,
    live: Flags,
    seen: Floats,
    rewards: Floats,
) -> None:
    """An unstable episode keeps its last observation, and is put back at its start."""
    was, steady = [centre(mesh, state.position, X + lane, Y + lane)[0] for lane in range(LANES)], live.copy()
    if live.any():
        step(mesh, state, recorded, actions, steady)
    for lane in range(len(live)):
        if steady[lane]:
            x, y = centre(mesh, state.position, X + lane, Y + lane)
            observe(mesh, state, lane, seen[lane])
            rewards[lane], live[lane] = x - was[lane] - _PENALTY * (y < pit), x <= goal and y >= pit
        elif live[lane]:
            rewards[lane], live[lane] = -_PENALTY, False
            restart(mesh, state, lane)
