"""Which operators and models a run uses, and calling them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from ulmus.core.errors import CandidateError, UlmusError, UsageError
from ulmus.core.model import Model
from ulmus.core.operator import Question
from ulmus.core.records import Individual
from ulmus.core.task import Brief
from ulmus.operators import CONTROLS, OPERATORS


@dataclass(frozen=True)
class Arm:
    operator: str
    model: str | None = None


def choose_arms(operators: Sequence[str], models: Mapping[str, Model], brief: Brief) -> tuple[Arm, ...]:
    """Every operator with every model. With no operator named, the one that suits each model."""
    if not operators:
        return tuple(Arm(_default(model, brief), name) for name, model in models.items())
    names: list[str | None] = list(models)
    return tuple(
        Arm(operator, model)
        for operator in operators
        for model in ([None] if operator in CONTROLS else names)
    )


def _default(model: Model, brief: Brief) -> str:
    if model.small:
        return "guided" if brief.template else "span"
    return "rewrite" if model.chats else "complete"


@dataclass(frozen=True)
class Variation:
    arms: Sequence[Arm]
    brief: Brief
    temperature: float | None = None  # these two override the operators' own
    max_tokens: int | None = None

    def vary(self, arm: Arm, parent: Individual, rng: Random) -> Question | str | CandidateError:
        try:
            child = OPERATORS[arm.operator](parent, self.brief, rng)
        except CandidateError as error:
            return error
        if isinstance(child, str):
            return child
        request = replace(
            child.request,
            seed=rng.getrandbits(63),
            temperature=child.request.temperature if self.temperature is None else self.temperature,
            max_tokens=self.max_tokens or child.request.max_tokens,
        )
        return replace(child, request=request)

    def rehearse(self, seeds: Sequence[Individual], models: Mapping[str, Model]) -> None:
        """Refuse a setup in which some operator could not even start on the seeds. Calls no model."""
        for arm in self.arms:
            children = [self.vary(arm, seed, Random(0)) for seed in seeds]
            if all(isinstance(child, CandidateError) for child in children):
                raise UsageError(f"The operator {arm.operator!r} cannot edit the seeds: {children[0]}.")
            for request in (child.request for child in children if isinstance(child, Question)):
                model = models[arm.model or ""]
                if request.chat and not model.chats:
                    raise UsageError(
                        f"The operator {arm.operator!r} needs a chat model, and {arm.model} has no chat "
                        "template. Use --operator complete, or an instruction-tuned model."
                    )
                if problem := model.overflow(request):
                    raise UlmusError(
                        f"A seed is too long for {arm.model}: {problem}. "
                        "Shorten the seed, or use a model with a longer context."
                    )
