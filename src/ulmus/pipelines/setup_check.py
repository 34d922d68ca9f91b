"""Running the seed on a few examples, to see that the pipeline works, and asks the same models as before."""

from collections.abc import Sequence

from ulmus.core.errors import UlmusError, UsageError
from ulmus.core.scripts import what_was_raised
from ulmus.elites.header import Header
from ulmus.pipelines.attempts import Attempts
from ulmus.pipelines.candidates import Candidate
from ulmus.pipelines.examples import Example
from ulmus.pipelines.pipeline import Pipeline
from ulmus.pipelines.rollout import Rollout
from ulmus.pipelines.rollouts import Rollouts
from ulmus.run.session import Session

_TRIED = 4  # examples, on one of which the seed has to run


def check_setup(
    session: Session[Header],
    pipeline: Pipeline,
    attempts: Attempts,
    seed: Candidate,
    examples: Sequence[Example],
) -> tuple[Example, Rollout]:
    """Give an example on which the seed runs, with its rollout. Raises `UlmusError` if the setup is broken.

    The first example goes alone, to show what a call costs.
    """
    rollouts, tried = Rollouts(session, attempts), examples[:_TRIED]

    def working() -> list[tuple[Example, Rollout]]:
        logged = ((example, rollouts.logged(seed, example)) for example in tried)
        return [(example, rollout) for example, rollout in logged if rollout and not rollout.has_raised]

    if before := next((pair for pair in working() if pair[1].setups), None):
        attempts.is_traced = True
        _check_models(session, before[1], rollouts.repeat(seed, before[0]))
    errors = []
    if not len(session.log):
        errors = [
            one.error for part in (tried[:1], tried[1:]) for one in rollouts.try_out(seed, part).values()
        ]
    if not (found := working()):
        cause = errors[0] if errors and errors[0] else RuntimeError("a service was away")
        raise UlmusError(
            f"With the first prompts, the pipeline fails on each of {len(tried)} examples: it "
            f"{what_was_raised(cause)}. Ulmus calls {pipeline.signatures}. Where only a poor reply is the "
            "cause, return a low score with feedback, or raise ulmus.CandidateError."
        ) from cause
    attempts.is_traced = any(rollout.price.calls for _, rollout in found)
    _check_tracing(session, seed, [rollout for _, rollout in found])
    return min(found, key=lambda pair: (pair[1].score is None, not pair[1].price.calls))


def _check_models(session: Session[Header], then: Rollout, now: Rollout) -> None:
    """A fingerprint of the code does not show the model that a library's object asks."""
    if now.setups != then.setups:
        raise UsageError(
            f"The pipeline now asks {'; '.join(now.setups) or 'no model'}, and the run in "
            f"{session.log.folder} began with {'; '.join(then.setups)}. Undo that to resume, or give another "
            "`out`."
        )


def _check_tracing(session: Session[Header], seed: Candidate, rollouts: Sequence[Rollout]) -> None:
    settings, seen = (
        session.header.settings,
        {name for one in rollouts for step in one.steps for name in step.components},
    )
    if not any(one.price.calls for one in rollouts):
        unseen = "No model call was seen in the pipeline, so each example counts as one call"
        if settings.budget_dollars is not None or settings.budget_tokens is not None:
            raise UsageError(f"{unseen} of no known cost. Give `budget_calls` as the cap, or use `ask`.")
        session.pool.warn(f"{unseen}.")
    elif unused := [
        name for name, component in seed.items() if name not in seen and component.instruction.strip()
    ]:
        session.pool.warn(
            f"No call in the first examples held the text of {', '.join(unused)}. Check that the pipeline "
            "takes it from its argument `prompts`."
        )
