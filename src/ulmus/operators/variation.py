"""Which operators and models a run uses, and calling them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from ulmus.core.errors import CandidateError, UsageError, seed_too_long
from ulmus.core.model import Model, Request
from ulmus.core.operator import Kin, Question
from ulmus.core.records import Individual, Status
from ulmus.core.task import Brief
from ulmus.edits.frozen import graft
from ulmus.models.spec import ModelSpec
from ulmus.operators import CONTROLS, OPERATORS

_HOSTED_TOKENS = 16_384  # a reasoning model spends most of them before it answers
_LONG = 6000  # characters of a genome, past which a rewrite mostly pays for copying


@dataclass(frozen=True)
class Arm:
    """One way to make a child. The last three, if given, override the operator's own."""

    operator: str
    model: str | None = None
    weight: float = 1.0
    hosted: bool = False
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None

    def fit(self, request: Request, seed: int) -> Request:
        if self.hosted and request.chat:  # many such models take no other temperature
            tokens = max(request.max_tokens, _HOSTED_TOKENS)
            request = replace(request, temperature=1.0, top_p=1.0, max_tokens=tokens)
        tokens = self.max_tokens or request.max_tokens
        return replace(
            request,
            seed=seed,
            temperature=request.temperature if self.temperature is None else self.temperature,
            top_p=self.top_p or request.top_p,
            max_tokens=min(tokens, request.max_tokens) if request.form else tokens,
        )


def choose_arms(
    operators: Sequence[str],
    models: Sequence[tuple[ModelSpec, Model]],
    brief: Brief,
    seed: str,
    rewrite_share: float | None,
) -> tuple[Arm, ...]:
    """Every operator with every model. With no operator named, those that suit each model."""
    total = sum(spec.weight for spec, _ in models)

    def arm(operator: str, spec: ModelSpec, model: Model, share: float = 1.0) -> Arm:
        if operator == "guided" and model.hosted:
            raise UsageError(
                f"The operator 'guided' holds a model to a form, which {spec.name} cannot be. "
                "Use 'rewrite' or 'replace', or an hf: model."
            )
        sampling = spec.temperature, spec.top_p, spec.max_tokens
        return Arm(operator, spec.name, share * spec.weight / total, model.hosted, *sampling)

    if rewrite_share is None:
        rewrite_share = float(len(seed) <= _LONG)
    arms = []
    for operator in operators:
        arms += [Arm(operator)] if operator in CONTROLS else [arm(operator, *pair) for pair in models]
    for spec, model in () if operators else models:
        arms += [arm(name, spec, model, share) for name, share in _suited(model, brief, rewrite_share)]
    return tuple(arm for arm in arms if arm.weight)


def _suited(model: Model, brief: Brief, rewrite_share: float) -> list[tuple[str, float]]:
    if model.small:
        return [("guided" if brief.template else "span", 1)]
    return [("rewrite", rewrite_share), ("replace", 1 - rewrite_share)] if model.chats else [("complete", 1)]


@dataclass(frozen=True)
class Variation:
    """Whatever the operator, a child has its parent's frozen text, and at most `max_length` characters."""

    brief: Brief
    max_length: int

    def vary(self, arm: Arm, kin: Kin, rng: Random) -> Question | str | CandidateError:
        try:
            child = OPERATORS[arm.operator](kin, self.brief, rng)
            if isinstance(child, str):
                return self._sound(child, kin.parent)
        except CandidateError as error:
            return error
        return Question(
            arm.fit(child.request, rng.getrandbits(63)),
            lambda reply: [self._sound(version, kin.parent) for version in child.read(reply)],
        )

    def rehearse(self, arms: Sequence[Arm], seeds: Sequence[Individual], models: Mapping[str, Model]) -> None:
        """Refuse a setup in which some operator could not even start on the seeds. Calls no model."""
        if (longest := max(len(seed.genome) for seed in seeds)) > self.max_length:
            raise UsageError(f"A seed has {longest:,} characters, more than max_length. Raise that setting.")
        for arm in arms:
            children = [self.vary(arm, Kin(seed), Random(0)) for seed in seeds]
            if all(isinstance(child, CandidateError) and child.status != Status.LIMIT for child in children):
                raise UsageError(f"The operator {arm.operator!r} cannot edit the seeds: {children[0]}.")
            for request in (child.request for child in children if isinstance(child, Question)):
                model = models[arm.model or ""]
                if request.chat and not model.chats:
                    raise UsageError(
                        f"The operator {arm.operator!r} needs a chat model, and {arm.model} has no chat "
                        "template. Use --operator complete, or an instruction-tuned model."
                    )
                if problem := model.overflow(request):
                    raise seed_too_long(model.name, problem)

    def _sound(self, child: str, parent: Individual) -> str:
        child = graft(parent.genome, child)
        if len(child) > self.max_length:
            reason = f"it has {len(child):,} characters, and may have {self.max_length:,}"
            raise CandidateError(reason, Status.LIMIT)
        return child
