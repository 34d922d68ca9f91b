"""Our task on the real Evolution Gym. It runs in that package's own Python, and speaks JSON Lines."""

import json
import os
import sys
import time

import numpy as np
from evogym import EvoWorld, WorldObject
from evogym.envs import EvoGymBase


class Course(EvoGymBase):
    def __init__(self, world_file: str, robot_file: str, start: list[int]) -> None:
        world = EvoWorld.from_json(world_file)
        self.terrain = list(world.objects)
        self.pit = min(body.pos.y for body in world.objects.values()) or -np.inf
        self.goal = world.grid_size.x
        robot = WorldObject.from_json(robot_file)
        robot.rename("robot")
        robot.set_pos(*start)
        world.add_object(robot)
        super().__init__(world)

    def centre(self) -> np.ndarray:
        return self.object_pos_at_time(self.get_time(), "robot").mean(axis=1)

    def seen(self) -> list[float]:
        """The base class counts in voxels, and its tasks in tenths of them."""
        parts = (
            self.get_vel_com_obs("robot") / 10,
            self.get_ort_obs("robot"),
            self.get_relative_pos_obs("robot") / 10,
            self.get_floor_obs("robot", self.terrain, 10) / 10,
        )
        return np.concatenate(parts).tolist()

    def begin(self) -> list[float]:
        self.reset()
        return self.seen()

    def advance(self, action: list[float]) -> tuple[list[float], float, bool]:
        before = self.centre()[0]
        unstable = self.step({"robot": np.array(action)})
        x, y = self.centre()
        failed = bool(unstable or y < self.pit)
        return self.seen(), (x - before) / 10 - 3 * failed, failed or bool(x > self.goal)

    def seconds(self, actions: list[list[float]]) -> float:
        """For the simulator alone, with no observation."""
        self.reset()
        rows = np.array(actions)
        started = time.perf_counter()
        for action in rows:
            self.step({"robot": action})
        return time.perf_counter() - started


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the simulator prints its version
    course = Course(*json.loads(sys.stdin.readline()))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(course, method)(*arguments)), file=replies, flush=True)
