"""The user's environments: making one from its text, and checking that agents can move between them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ulmus.core.errors import CandidateError, UlmusError, UsageError, needs_extra
from ulmus.core.records import Individual, Status
from ulmus.core.scripts import what_was_raised
from ulmus.llm_poet.gym.actions import Actions, flat, senses_of
from ulmus.llm_poet.gym.episodes import rewards, seeded_globals
from ulmus.llm_poet.gym.parameters import Parameters, caption, values_in

with needs_extra("A Gymnasium environment", "simulators"):
    from gymnasium import Env

_TRIAL = 20  # random steps in a new environment


@dataclass(frozen=True)
class Environments:
    make: Callable[[Any], Env[Any, Any]]
    parameters: Parameters

    @contextlib.contextmanager
    def opened(self, text: str) -> Iterator[Env[Any, Any]]:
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
            raise CandidateError(f"it {what_was_raised(error, short=True)}") from error
        kind = (
            f"a choice among {actions.choices}"
            if actions.choices
            else f"{actions.outputs} continuous actions"
        )
        return f"{senses} observed numbers and {kind}"


class Admission:
    """Turns texts into environments that work, and whose spaces are those of the first seed."""

    def __init__(self, environments: Environments, seeds: Sequence[object] | None) -> None:
        self.environments, parameters = environments, environments.parameters
        try:
            texts = list(dict.fromkeys(map(parameters.of_seed, seeds or [{}])))
        except CandidateError as error:
            advice = "" if seeds else " Give every parameter a default, or give `seeds`."
            raise UsageError(f"A seed cannot be used: {error}.{advice}") from error.__cause__
        try:
            self._first, self._spaces = texts[0], environments.tried(texts[0])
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
            raise CandidateError(f"with {words}, {error}") from error.__cause__
        return replace(individual, genome=text, measures=parameters.measures(text), data={"caption": words})
