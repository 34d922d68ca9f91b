"""Doing the work that a session's steps wait for: the calls to models, and the evaluations."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ulmus.core.clock import Clock
from ulmus.core.errors import Announce, Spent, UsageError
from ulmus.core.records import Evaluation, Status
from ulmus.core.retrying import retried
from ulmus.core.secrets import masked_evaluation
from ulmus.elites.recheck import changed_task, is_as_logged
from ulmus.elites.replay import Original
from ulmus.elites.session import Session
from ulmus.importers.seed_check import Evaluate, with_logged_isolation
from ulmus.judges import context
from ulmus.report.meter import warn
from ulmus.run.asking import Asker
from ulmus.run.dispatcher import Dispatcher
from ulmus.run.idling import Idling
from ulmus.run.jobs import Trial, Waits
from ulmus.run.model_pool import judge_sampling
from ulmus.run.settings import MAX_WORKERS
from ulmus.sandbox.runner import was_killed
from ulmus.tasks.choosing import scorer_evaluator
from ulmus.tasks.cluster_evaluator import ClusterEvaluator
from ulmus.tasks.model_access import LoggedAccess, ScorerModels
from ulmus.tasks.source import Evaluator


def drive(
    session: Session,
    steps: Waits[None],
    original: Original | None = None,
    announce: Announce = lambda activity: None,
    *,
    overtime: float = 0.0,
) -> str | None:
    """Do the work that the steps wait for, until they end. Gives the cap that cut them short, if one did.

    They may pass the cap on time by `overtime` seconds.
    """
    settings, source = session.settings, session.source
    load = partial(session.pool.consulted, settings=session.header.scoring_settings, announce=announce)
    asker = Asker(session.jobs.caller)
    evaluator = _evaluator(
        session, ScorerModels(asker, load, judge_sampling(session.header.scoring_settings))
    )
    # Another tool's evaluator often reports timings, which would change the prompts that follow.
    recorded = original.log if original and (source.evaluator or original.may_vary) else None

    observed: Evaluate = partial(_observed, session, evaluator)
    if source.evaluator:
        observed = with_logged_isolation(observed, session.log, session.task.fingerprint, settings.sandbox)

    def evaluate(trial: Trial, clock: Clock) -> Evaluation:
        known = recorded.evaluation(trial.key) if recorded is not None else None
        return masked_evaluation(known or session.placed(observed(trial, clock), trial))

    # A cluster may grow, so each job in the window gets a thread to wait for a worker.
    workers = settings.workers or (min(settings.window, MAX_WORKERS) if session.cluster else evaluator.room())
    limit = math.inf if settings.budget_time is None else settings.budget_time + overtime
    idling = Idling(settings.window, session.warn)
    dispatcher = Dispatcher(
        session.jobs, session.pool.loaded, evaluate, workers=workers, timeout=settings.timeout
    )
    with asker, context.running():
        try:
            for _ in steps:
                if session.jobs.has_more:
                    room = evaluator.room() if session.cluster else workers
                    idling.note(dispatcher.load(), min(room, settings.workers or room))
                if cap := _work(session, dispatcher, limit):
                    asker.closing.set()  # or a scorer could wait for money that is never freed
                    dispatcher.wind_down()
                    next(steps, None)  # commits what has finished
                    return cap
            return None
        finally:
            asker.closing.set()
            dispatcher.stop(interrupted=isinstance(sys.exception(), KeyboardInterrupt))
            evaluator.close()
            dispatcher.join()


def _evaluator(session: Session, scorer_models: ScorerModels) -> Evaluator:
    source, task, settings = session.source, session.task, session.settings
    if session.cluster:
        if settings.job_gpus and settings.judge:  # or the jobs that wait for it could hold every GPU
            scorer_models.load("judge", None)
        return ClusterEvaluator(session.cluster, session.bundle, settings, scorer_models)
    if source.evaluator:
        return source.evaluator(task, settings, warn)
    access = partial(LoggedAccess, scorer_models)
    return scorer_evaluator(source.file, task, settings, warn, access, session.log.folder)


def _observed(session: Session, evaluator: Evaluator, trial: Trial, clock: Clock) -> Evaluation:
    """Raises if it met a file that has changed, so that its score is not logged."""
    if not (inputs := session.inputs):
        return _despite_losses(partial(evaluator, trial, clock))
    with inputs.evaluation(evaluator.files_used, held_out=trial.held_out, is_recheck=trial.is_recheck):
        evaluation = _despite_losses(partial(evaluator, trial, clock))
        clock.stop()
    if rewritten := inputs.rewritten():  # a cache leaves the best's score as it was, and other data does not
        confirmed, best = session.log.confirmation(), session.log.best()
        if best and confirmed and not confirmed.varies and not trial.held_out:
            key = session.jobs.key(best.genome, best.id)
            again = evaluator(replace(trial, key=key, genome=best.genome, is_seed=not best.parents), clock)
            clock.stop()
            if not is_as_logged(again, best):
                raise changed_task(session.log.folder, list(rewritten.values()))
        inputs.adopt(rewritten)
    if changes := inputs.changed_meanwhile(session.settings.timeout):
        raise changed_task(session.log.folder, changes)
    return evaluation


def _despite_losses(evaluate: Callable[[], Evaluation]) -> Evaluation:
    """A candidate that was killed from outside is to blame only if that happens twice."""
    evaluation = retried(evaluate)
    is_suspect = evaluation.status == Status.CRASH and was_killed(evaluation.feedback)
    return retried(evaluate) if is_suspect else evaluation


def _work(session: Session, dispatcher: Dispatcher, limit: float) -> str | None:
    """One turn. Gives the cap that ends the sitting, if one does."""
    if session.age() > limit and len(session.log):
        return "budget_time"
    try:
        if not dispatcher.work():
            session.log.flush()
    except Spent:
        assert session.spending.short is not None
        if not len(session.log):
            raise UsageError(
                f"--budget-{session.spending.short[0]} is too low to score the seeds. Raise it."
            ) from None
        return f"budget_{session.spending.short[0]}"
    return None
