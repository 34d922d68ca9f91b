"""Two baselines: the real Evolution Gym, from `make .venv/evogym/.ready`, and Stable-Baselines3."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from ulmus.llm_poet import ppo
from ulmus.physics.voxels.course import EPISODE, Course
from ulmus.physics.voxels.world import Body, World

HOME = Path(__file__).parents[1] / ".venv" / "evogym"


class RealCourse(gymnasium.Env):
    def __init__(self, world: World, robot: Body, start: tuple[int, int] | None = None) -> None:
        ours, self._folder = Course(world, robot, start), tempfile.TemporaryDirectory()
        files = [Path(self._folder.name, name) for name in ("world.json", "robot.json")]
        for file, content in zip(
            files, (world, World(*robot.bounds()[2:], (robot.at((0, 0)),))), strict=True
        ):
            file.write_text(content.to_json())
        self._process = subprocess.Popen(
            [HOME / "bin" / "python", "-W", "ignore", Path(__file__).with_name("evogym_inside.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={"LD_LIBRARY_PATH": str(HOME / "lib"), "PATH": os.defpath},
        )
        print(json.dumps([*map(str, files), ours.start]), file=self._process.stdin)
        self.action_space = gymnasium.spaces.Box(0.6, 1.6, (ours.actuators,), np.float32)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (ours.senses,), np.float64)

    def call(self, *message: object) -> Any:
        print(json.dumps(message), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def reset(self, **ignored: object) -> tuple[np.ndarray, dict]:
        self._steps = 0
        return np.array(self.call("begin")), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        seen, reward, ended = self.call("advance", action.tolist())
        self._steps += 1
        return np.array(seen), reward, ended, self._steps >= EPISODE, {}

    def close(self) -> None:
        self._process.communicate()
        self._folder.cleanup()


def stable_baselines(make: Callable[[], gymnasium.Env], seed: int) -> Any:
    """Its PPO, with our settings, our range of actions and our normalising."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    def scaled() -> gymnasium.Env:
        return gymnasium.wrappers.RescaleAction(make(), np.float32(-1), np.float32(1))

    return PPO(
        "MlpPolicy",
        VecNormalize(DummyVecEnv([scaled] * ppo.ENVIRONMENTS), gamma=ppo.GAMMA),
        learning_rate=ppo.RATE,
        n_steps=ppo.STEPS,
        batch_size=ppo.ENVIRONMENTS * ppo.STEPS // ppo.MINIBATCHES,
        n_epochs=ppo.EPOCHS,
        gamma=ppo.GAMMA,
        gae_lambda=ppo.LAMBDA,
        clip_range=ppo.CLIP,
        ent_coef=ppo.ENTROPY,
        vf_coef=ppo.VALUE,
        max_grad_norm=ppo.GRADIENT_NORM,
        seed=seed,
        device="cpu",
    )


def episode(environment: gymnasium.Env, act: Callable[[np.ndarray], np.ndarray]) -> float:
    seen, total, over = environment.reset()[0], 0.0, False
    while not over:
        seen, reward, ended, late, _ = environment.step(act(seen))
        total, over = total + reward, ended or late
    return total
