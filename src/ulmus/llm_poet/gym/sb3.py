"""Stable-Baselines3's PPO as POET's learner. An agent is its weights and statistics, with no pickle."""

import contextlib
import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import ActionWrapper, Env, spaces
from gymnasium.wrappers import FlattenObservation

from ulmus.core.errors import UsageError, needs_extra
from ulmus.llm_poet import ppo
from ulmus.llm_poet.gym.episodes import seeded_globals
from ulmus.llm_poet.gym.spaces import OTHER_SPACES, Act, Actions, flat
from ulmus.llm_poet.pairs import Arrays

with needs_extra("learner='sb3'", "sb3"):
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

_FLAT = "MlpPolicy"
_HUGE = 1e6  # stands for no bound on an action, which it does not take
_WEIGHTS = "policy."  # before the names of the network's arrays
_OURS = "env", "seed", "n_steps"  # options that POET sets
_OF_NETWORK = "policy", "policy_kwargs", "use_sde"  # the options that an agent needs in order to act


def check(environment: Env[Any, Any], updates: int, options: Mapping[str, Any]) -> None:
    """Refuse options that Stable-Baselines3 does not take, before a run begins."""
    if taken := [name for name in options if name in _OURS]:
        raise UsageError(f"POET sets {taken[0]} itself. Leave it out of `sb3`.")
    try:
        with _own_torch():
            _model(None, [environment], updates, options, 0)
    except Exception as error:
        raise UsageError(f"Stable-Baselines3 refuses this environment or `sb3`: {error!s:.300}") from error


def train(
    agent: Arrays | None,
    environments: Sequence[Env[Any, Any]],
    updates: int,
    options: Mapping[str, Any],
    seed: int,
) -> Arrays:
    """One rollout and its epochs of training, with as many steps as our PPO takes."""
    with _own_torch():
        model, scaled = _model(agent, environments, updates, options, seed)
        model.learn(updates * ppo.UPDATE)
    arrays = {_WEIGHTS + name: value.cpu().numpy() for name, value in model.policy.state_dict().items()}
    for name, moments in _moments(scaled).items():
        arrays[name] = np.array(np.broadcast_arrays(moments.count, moments.mean, moments.var))
    return arrays | {"sb3": json.dumps({name: options[name] for name in _OF_NETWORK if name in options})}


def acting(agent: Arrays, environment: Env[Any, Any]) -> Act:
    saved = json.loads(str(agent["sb3"]))
    options = {name: saved[name] for name in _OF_NETWORK if name in saved}
    try:
        with _own_torch():
            model, scaled = _model(agent, [environment], 1, options, 0)
    except RuntimeError:
        raise UsageError(OTHER_SPACES) from None
    wrapped = _Plain(environment, options)

    def act(seen: Any) -> Any:
        seen = scaled.normalize_obs(flat(environment.observation_space, seen)) if wrapped.is_flat else seen
        with _one_thread():
            [action], _ = model.predict(_batch(seen), deterministic=True)
        return wrapped.action(action)

    return act


def _batch(seen: Any) -> Any:
    return (
        {name: _batch(part) for name, part in seen.items()}
        if isinstance(seen, dict)
        else np.asarray(seen)[None]
    )


class _Plain(ActionWrapper[Any, Any, Any]):
    """An environment as Stable-Baselines3 takes it: with choices from 0, or actions from -1 to 1."""

    def __init__(self, environment: Env[Any, Any], options: Mapping[str, Any]) -> None:
        self.is_flat = options.get("policy", _FLAT) == _FLAT
        super().__init__(FlattenObservation(environment) if self.is_flat else environment)
        self._actions = actions = Actions(environment.action_space)
        if actions.choices:
            self.action_space = spaces.MultiDiscrete(actions.choices)
        else:
            most = np.where(actions.is_bounded, 1, _HUGE).astype(np.float32)
            self.action_space = spaces.Box(-most, most)

    def action(self, action: Any) -> Any:
        return self._actions.of_choices(action) if self._actions.choices else self._actions(action)


def _model(
    agent: Arrays | None,
    environments: Sequence[Env[Any, Any]],
    updates: int,
    options: Mapping[str, Any],
    seed: int,
) -> tuple[PPO, VecNormalize]:
    options = {"policy": _FLAT, "device": "cpu", "gamma": ppo.GAMMA, **json.loads(json.dumps(options))}
    together = DummyVecEnv([partial(_Plain, one, options) for one in environments])
    scaled = VecNormalize(together, norm_obs=options["policy"] == _FLAT, gamma=options["gamma"])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they would come at every iteration
        model = PPO(env=scaled, n_steps=updates * ppo.STEPS, seed=seed, **options)
    model.set_logger(Logger(None, []))  # its own makes a folder at every call
    if agent:
        names = (name for name in agent if name.startswith(_WEIGHTS))
        model.policy.load_state_dict(
            {name.removeprefix(_WEIGHTS): torch.tensor(agent[name]) for name in names}
        )
        for name, moments in _moments(scaled).items():
            count, moments.mean, moments.var = agent[name]
            moments.count = float(np.max(count))
    return model, scaled


def _moments(scaled: VecNormalize) -> dict[str, Any]:
    return {"returns": scaled.ret_rms} | ({"seen": scaled.obs_rms} if scaled.norm_obs else {})


@contextlib.contextmanager
def _own_torch() -> Iterator[None]:
    """Leave the caller's random generators as they were, since a new model seeds them all."""
    with _one_thread(), torch.random.fork_rng(devices=[]), seeded_globals(0):
        yield


@contextlib.contextmanager
def _one_thread() -> Iterator[None]:
    """Every worker then rounds alike, and takes one core."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
