"""Letting an agent of either learner act in a Gymnasium environment."""

import os
from pathlib import Path
from typing import Any

from ulmus.core.errors import UlmusError, UsageError, needs_extra
from ulmus.llm_poet.agents import unpacked
from ulmus.llm_poet.gym.spaces import OTHER_SPACES, Act, Actions, flat, senses_of
from ulmus.llm_poet.pairs import Arrays
from ulmus.llm_poet.policy import Policy

with needs_extra("A Gymnasium environment", "simulators"):
    from gymnasium import Env


def acting(agent: Arrays, environment: Env[Any, Any]) -> Act:
    """The agent's way of acting in the environment, with no noise."""
    if "sb3" in agent:
        from ulmus.llm_poet.gym import sb3

        return sb3.acting(agent, environment)
    policy, actions, space = Policy(agent), Actions(environment.action_space), environment.observation_space
    if policy.weights.shape != (senses_of(environment), actions.outputs, actions.choices):
        raise UsageError(OTHER_SPACES)
    return lambda seen: actions(policy.act(flat(space, seen)))


def load_agent(path: str | os.PathLike[str], environment: Env[Any, Any]) -> Act:
    """Load an agent that POET has exported, as a function from an observation to an action.

    Args:
        path: A file that `result.export(folder, "agents")` wrote. Loading it runs no code from it.
        environment: One with the observations and actions that the agent was trained on.
    """
    if not isinstance(environment, Env):
        raise UsageError(f"Give a Gymnasium environment, and not {environment!r:.60}.")
    try:
        return acting(unpacked(Path(path).read_bytes()), environment)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UsageError:
        raise
    except (UlmusError, KeyError) as error:
        if isinstance(error.__context__, ImportError):
            raise
        raise UsageError(f"{path} is not an agent of PPO that Ulmus exported.") from None
