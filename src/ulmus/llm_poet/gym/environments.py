"""The user's environments: making one from its text, and checking that agents can move between them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ulmus.core.errors import CandidateError, UlmusError, UsageError, failed, needs_extra
from ulmus.core.records import Individual, Status
from ulmus.core.scripts import is_users, what_was_raised
from ulmus.llm_poet.gym.episodes import rewards, seeded_globals
from ulmus.llm_poet.gym.parameters import Parameters, caption, values_in
from ulmus.llm_poet.gym.spaces import Actions, flat, senses_of

with needs_extra("A Gymnasium environment", "simulators"):
    from gymnasium import Env, Wrapper
    from gymnasium.envs.registration import EnvSpec, load_env_creator, registry

_TRIAL = 20  # random steps in a new environment


@dataclass(frozen=True)
class Environments:
    make: Callable[[Any], Env[Any, Any]]
    parameters: Parameters
    registered: tuple[EnvSpec, ...] = ()  # Gymnasium's registry, for workers

    @contextlib.contextmanager
    def opened(self, text: str) -> Iterator[Env[Any, Any]]:
        for spec in self.registered:
            registry.setdefault(spec.id, spec)
        if not isinstance(environment := self.make(self.parameters.instance(text)), Env):
            raise CandidateError(f"`environment` gave {environment!r:.60}, which is no gymnasium.Env")
        with contextlib.closing(environment):
            yield environment

    def tried(self, text: str) -> str:
        """Take some random steps in an environment, and describe its spaces. Raises `CandidateError`."""
        try:
            with seeded_globals(0), self.opened(text) as environment:
                senses, actions = senses_of(environment), Actions(environment.action_space)

                def act(seen: Any) -> Any:
                    if (size := len(flat(environment.observation_space, seen))) != senses:
                        raise CandidateError(
                            f"it observes {size} numbers, and its observation_space has {senses}"
                        )
                    return environment.action_space.sample()

                environment.action_space.seed(0)
                list(islice(rewards(environment, act, 0), _TRIAL))
        except UlmusError as error:
            raise CandidateError(str(error).rstrip(".")) from error
        except CandidateError:
            raise
        except Exception as error:
            raise failed(f"it {what_was_raised(error, short=True)}", Status.ERROR) from error
        sizes = " by ".join(map(str, actions.choices or [actions.outputs]))
        return (
            f"{senses} observed numbers and {sizes} {'discrete' if actions.choices else 'continuous'} actions"
        )

    def makings(self, text: str) -> object:
        """The user's classes and keywords in an environment, which a function that gives only an id hides."""
        with seeded_globals(0), self.opened(text) as environment, self.opened(text) as other:
            if environment.unwrapped is other.unwrapped:
                raise CandidateError("`environment` gave the same one twice. Make a new one at each call")
            layers = [environment]
            while isinstance(layers[-1], Wrapper):
                layers.append(layers[-1].env)
            spec = environment.spec
            return list(filter(is_users, map(type, layers))), spec and (spec.kwargs, spec.max_episode_steps)


def _registered() -> Iterator[EnvSpec]:
    """The registry's entries. No worker can import from the user's script, so its classes are copied."""
    for spec in registry.values():
        start: Any = spec.entry_point
        is_in_script = isinstance(start, str) and start.startswith("__main__:")
        yield replace(spec, entry_point=load_env_creator(start) if is_in_script else start)  # type: ignore[arg-type]


class Admission:
    """Turns texts into environments that work, and whose spaces are those of the first seed."""

    def __init__(self, environments: Environments, seeds: Sequence[object] | None) -> None:
        try:
            texts = list(dict.fromkeys(map(environments.parameters.of_seed, seeds or [{}])))
        except CandidateError as error:
            advice = " Give every parameter a default, or give `seeds`." * str(error).endswith("required")
            raise UsageError(f"A seed cannot be used: {error}.{advice}") from error.__cause__
        try:
            self._first, self._spaces = texts[0], environments.tried(texts[0])
            self.makings = environments.makings(texts[0])
            self.environments = replace(environments, registered=tuple(_registered()))
            self.seeds = [
                self(Individual(id=id, genome=text, status=Status.OK)) for id, text in enumerate(texts)
            ]
        except CandidateError as error:
            raise UsageError(f"A seed's environment cannot be used: {error}.") from error.__cause__

    def __call__(self, individual: Individual) -> Individual:
        parameters = self.environments.parameters
        text = parameters.checked(values_in(individual.genome))
        words = caption(text, self._first)
        try:
            if (found := self.environments.tried(text)) != self._spaces:
                raise CandidateError(f"it has {found}, and the agents need {self._spaces}")
        except CandidateError as error:
            raise failed(f"with {words}, {error}", error.status) from error.__cause__
        return replace(individual, genome=text, measures=parameters.measures(text), data={"caption": words})
