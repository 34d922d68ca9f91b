"""Resuming a run with other models, or with other limits and sampling for the same ones."""

from collections.abc import Collection

from ulmus.core.errors import UsageError
from ulmus.elites.arm_history import FormerArms
from ulmus.elites.header import Header
from ulmus.elites.model_history import PER_SERVICE, FormerService, ModelChoice
from ulmus.elites.settings import Settings
from ulmus.models.spec import Sampling, decisive
from ulmus.report.meter import warn
from ulmus.run.log import Log
from ulmus.run.paid_replies import answered_jobs
from ulmus.tasks.judge_models import default_judge


def models_differ(one: Settings, other: Settings) -> bool:
    ours, theirs = dict(one), dict(other)
    return any(decisive(ours[name]) != decisive(theirs[name]) for name in ModelChoice.model_fields)


def with_models_changed(stored: Header, resumed: Header, given: Collection[str], log: Log) -> Header:
    """Adjust a resumed header, so that genomes score as before and no model takes another's address."""
    before, now = stored.settings, resumed.settings
    facts: dict[str, object] = {}
    if log.has_judged() and not stored.judged_with:
        facts["judged_with"] = ModelChoice(**dict(before))
    if (names := [spec.name for spec in before.model]) and names != [spec.name for spec in now.model]:
        former = FormerService(names=tuple(names), **dict(before))
        own = *PER_SERVICE, "dtype"  # these were given for the former models, and may not suit others
        stale = [name for name in own if name not in given and dict(now)[name] == dict(before)[name]]
        facts["former_services"] = (*stored.former_services, former)
        facts["settings"] = now.model_copy(update=dict.fromkeys(stale))
    return resumed.model_copy(update=facts)


def with_arms_retired(stored: Header, resumed: Header, given: Collection[str], log: Log) -> Header:
    """Clear a resumed header's arms, to be chosen anew. Jobs that are done or paid for keep the old."""
    made, now = log.progress(len(log) - 1).evaluated, resumed.settings
    if made >= now.budget:
        raise UsageError(
            f"The run in {log.folder} has all its {made:,} children, by {_described(stored.settings)}. "
            f"Raise --budget to go on with {_described(now)}, or give another --out for a new run."
        )
    former = FormerArms(stored.arms, len(log), answered_jobs(log, len(log)))
    is_chosen = "operator" in stored.chosen and "operator" not in given
    before, after = _writers(stored.settings), _writers(now)
    for name in (name for name, spec in after.items() if before.get(name) != spec):
        log.forget_limits(name)
    header = resumed.model_copy(
        update={
            "arms": (),
            "former": (*stored.former, former) if stored.arms else stored.former,
            "settings": now.model_copy(update={"operator": ()}) if is_chosen else now,
        }
    )
    judge = default_judge(header.scoring_settings).name
    pairs = (after, before), (before, after)
    new, old = (" and ".join(s for name, s in one.items() if other.get(name) != s) for one, other in pairs)
    change = (
        f"with {new} in place of {old}" if new and old else f"with {new} too" if new else f"without {old}"
    )
    if new or old:
        scorer = f" The scorer asks {judge} as before." * bool(header.judged_with)
        warn(f"From individual {len(log):,}, the run in {log.folder} goes on {change}.{scorer}")
    return header


def _writers(settings: Settings) -> dict[str, str]:
    """Each model's name, and how it writes, in words."""
    sampling = Sampling(**dict(settings))
    return {spec.name: str(spec.over(sampling)) for spec in settings.model}


def _described(settings: Settings) -> str:
    return " and ".join(_writers(settings).values())
