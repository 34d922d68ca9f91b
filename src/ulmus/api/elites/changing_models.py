"""Resuming a run with other models, or with other limits and sampling for the same ones."""

from collections.abc import Collection
from typing import get_args

from ulmus.algorithms.lineups import FormerArms
from ulmus.api.elites.header import Header, ModelChoice
from ulmus.api.roster import default_judge
from ulmus.api.settings import Settings
from ulmus.core.errors import UsageError, Warn
from ulmus.core.model import Role
from ulmus.models.spec import ModelSpec, Sampling, Service, decisive
from ulmus.runs.jobs import REWORDING
from ulmus.runs.log import Log

_ROLES = get_args(Role)


def has_asked_for_children(log: Log) -> bool:
    return any(tally.calls for (purpose, _), tally in log.tallies().items() if purpose not in _ROLES)


def models_differ(one: Settings, other: Settings) -> bool:
    return any(
        decisive(getattr(one, name)) != decisive(getattr(other, name)) for name in ModelChoice.model_fields
    )


def with_models_changed(stored: Header, resumed: Header, given: Collection[str], log: Log) -> Header:
    """The resumed header, under which a genome scores as it did before."""
    before = stored.settings
    specs = tuple(spec.over(Service(**dict(before))) for spec in before.model)
    choice = ModelChoice(**dict(Sampling(**dict(before))), model=specs)
    has_judged = any(purpose in _ROLES for purpose, _ in log.tallies())
    facts = {
        "settings": _without_stale_services(before, resumed.settings, given),
        "judge_salt": stored.salt_of_judge,
        "judged_with": stored.judged_with or (choice if has_judged else None),
    }
    return resumed.model_copy(update=facts)


def _without_stale_services(before: Settings, now: Settings, given: Collection[str]) -> Settings:
    """The run's stored price is not a new model's, and its address and key are not another service's."""
    for setting, identity in (("price", _name), ("api_base", _kind), ("api_key_env", _kind)):
        known, value = set(map(identity, before.model)), getattr(now, setting)
        if setting in given or value is None or known.issuperset(map(identity, now.model)):
            continue
        own = Service.model_construct(**{setting: value})
        specs = tuple(spec.over(own) if identity(spec) in known else spec for spec in now.model)
        now = now.model_copy(
            update={setting: None, "model": specs, "judge": now.judge and now.judge.over(own)}
        )
    return now


def _name(spec: ModelSpec) -> str:
    return spec.name


def _kind(spec: ModelSpec) -> str:
    return spec.name.partition(":")[0]


def with_arms_retired(
    stored: Header, resumed: Header, given: Collection[str], log: Log, warn: Warn
) -> Header:
    """The resumed header, whose arms are to be chosen anew. What is done or paid for keeps the old ones."""
    made, now = log.progress(len(log) - 1).evaluated, resumed.settings
    if made >= now.budget:
        raise UsageError(
            f"The run in {log.folder} has all its {made:,} children, by {_described(stored.settings)}. "
            f"Raise --budget to go on with {_described(now)}, or give another --out for a new run."
        )
    later = (job for job, purpose in log.answered_from(len(log)) if purpose not in (*_ROLES, REWORDING))
    former = FormerArms(stored.arms, len(log), tuple(later))
    is_chosen = "operator" in stored.chosen and "operator" not in given
    header = resumed.model_copy(
        update={
            "arms": (),
            "former": (*stored.former, former) if stored.arms else stored.former,
            "settings": now.model_copy(update={"operator": ()}) if is_chosen else now,
        }
    )
    judge = default_judge(header.scoring_settings).name
    warn(
        f"After its {made:,} children by {_described(stored.settings)}, the run in {log.folder} goes on with "
        f"{_described(now)}.{f' The scorer asks {judge} as before.' * bool(header.judged_with)}"
    )
    return header


def _described(settings: Settings) -> str:
    sampling = Sampling(**dict(settings))
    return " and ".join(str(spec.over(sampling)) for spec in settings.model)
