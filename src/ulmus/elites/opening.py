"""Opening a run of MAP-Elites in a claimed folder, from its settings. Wrong ones leave no folder behind."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ulmus.core.errors import UlmusError
from ulmus.core.secrets import masked
from ulmus.core.seeding import digest
from ulmus.core.task import Task
from ulmus.elites.archives import fill_own
from ulmus.elites.default_folder import default_folder, stored_origin
from ulmus.elites.evolution import Evolution
from ulmus.elites.finding import check_names
from ulmus.elites.header import Header, Identity
from ulmus.elites.inheritance import inherited
from ulmus.elites.parts import OwnParts, take_parts
from ulmus.elites.replay import header_of_replay
from ulmus.elites.resuming import resumed
from ulmus.elites.settings import UNLIMITED, Settings
from ulmus.operators.variation import needs_model
from ulmus.report.meter import warn
from ulmus.run.approvals import Approvals
from ulmus.run.folder import claim
from ulmus.run.header import is_poet
from ulmus.run.log import Log
from ulmus.run.model_pool import check_model_names, with_model_names
from ulmus.run.replay import Original
from ulmus.run.run_files import write_run_file
from ulmus.run.session import open_session
from ulmus.run.settings import Caps, validate
from ulmus.tasks.inputs import Inputs, changed_task
from ulmus.tasks.judge_models import default_judge
from ulmus.tasks.settings import OWN_LIMITS
from ulmus.tasks.source import TaskSource
from ulmus.tasks.task_secrets import check_for_secrets, collect_secrets


@contextlib.contextmanager
def open_evolution(
    source: TaskSource,
    out: Path | None,
    settings: Mapping[str, Any],
    original: Original[Header, Log] | None = None,
) -> Iterator[Evolution]:
    """Start or resume the run in `out`, or replay `original` there."""
    given = {name: value for name, value in settings.items() if value is not None}
    if source.default_operator is not None and not original:
        given.setdefault("operator", source.default_operator)
    given, parts = take_parts(given, source.operators)
    given, objects = with_model_names(given, "judge")
    check_names(source, merged := source.under(given), parts)
    checked = validate(Settings, merged)
    collect_secrets(source, checked)
    check_model_names((*checked.model, checked.judge), checked, objects)
    for warning in source.warnings:
        warn(warning)
    named_by = original.header.settings if original else checked
    folder = out or default_folder(source, given, named_by, parts.fingerprints())
    with contextlib.closing(source), claim(folder) as log:
        task, header, inputs = _task_and_header(source, given, parts, log, original)
        if task.brief.in_repository:  # where it is likely to lie
            write_run_file(log.folder, ".gitignore", b"*\n")
        fill_own(parts.archive, header, log)
        seeds = _seeds(task, header, log, original)
        if not len(log):
            header = header.model_copy(update={"inherited": len(seeds) - len(task.seeds)})
        approvals, seconds = Approvals(given if source.folder else merged), log.spend(len(log) - 1).seconds
        with open_session(
            log, header, seconds, approvals, objects=objects, services=source.services
        ) as session:
            session.save()
            now = header.settings
            session.pool.remember_approvals((*now.model, default_judge(now)), now)
            try:
                yield Evolution(session, source, task, parts, seeds, inputs, original, frozenset(given))
            except UlmusError as error:
                if out is None and len(log):
                    error.add_note(
                        f"To go on with this run under other settings, give out={str(log.folder)!r}."
                    )
                raise


def _task_and_header(
    source: TaskSource,
    given: Mapping[str, Any],
    parts: OwnParts,
    log: Log,
    original: Original[Header, Log] | None,
) -> tuple[Task, Header, Inputs | None]:
    is_fixed = len(log) or is_poet(log.header() or "")  # until its seeds are in, a run may still change
    stored = Header.read(log) if is_fixed else None
    values, earlier = _over_the_tasks_own(source, given), original.header if original else stored
    known = source.storable(earlier.options if earlier and earlier.domain == source.domain else {})
    options = source.chosen(known | values)
    task = source.build(options)
    task = replace(task, operators=replace(task.operators, own={**task.operators.own, **parts.operators}))
    check_for_secrets(task, source.dumped(options), warn)
    is_observed = not source.domain and bool(task.score or source.evaluator)
    inputs = _unchanged_inputs(source, log) if is_observed else None
    of_files = validate(Settings, source.given).model_dump(
        mode="json", include=source.given.keys() & Settings.model_fields.keys()
    )
    wanted = Header(
        settings=validate(Settings, {**OWN_LIMITS, **values} if is_observed else values),
        own=parts.fingerprints(),
        own_controls=tuple(name for name in parts.operators if not needs_model(name, task)),
        name=source.name,
        description=masked(task.description),
        domain=source.domain,
        options=source.dumped(options),
        identity=Identity.of(task),
        keyless_scorer=task.keyless_fingerprint,
        defaults={name: digest(value) for name, value in of_files.items()},
        defaults_files=source.settings_hash,
        config=source.config,
        origin=stored_origin(source.origin, log.folder),
        suffix=task.suffix,
        filename=task.brief.filename,
        styles=dict(task.styles),
        goal=task.goal,
    )
    if original:
        of_domain = {name: value for name, value in source.given.items() if name in wanted.options}
        original = Original(_salted(original.header, source), original.log)
        return task, header_of_replay(original, wanted, source.decisive({**of_domain, **given}), log), inputs
    if stored:
        return task, resumed(_salted(stored, source), wanted, given, source, log), inputs
    return task, _salted(wanted, source), inputs


def _over_the_tasks_own(source: TaskSource, given: Mapping[str, Any]) -> dict[str, Any]:
    """Lay the given settings over the task's. A cap lifts the budget of children if that is a default."""
    values = source.under(given)
    if validate(Caps, given).model_dump(exclude_none=True):
        values["budget"] = (given if source.domain else values).get("budget", UNLIMITED)
    return values


def _salted(header: Header, source: TaskSource) -> Header:
    """Add a hash of all that an evaluation depends on besides the genome. A run keeps its first one."""
    settings, identity = header.settings, header.identity
    salt = header.evaluation_salt or digest(
        header.format_1_scorer or identity.scorer,
        identity.language,
        source.decisive(header.options),
        settings.seed,
        default_judge(settings).decisive(),
    )
    return header.model_copy(update={"evaluation_salt": salt})


def _unchanged_inputs(source: TaskSource, log: Log) -> Inputs:
    """The files that the scorer has read."""
    origin = source.origin
    inputs = Inputs(log, Path.cwd() if not origin else origin if origin.is_dir() else origin.parent)
    if changes := inputs.changed_since_the_seeds() or inputs.loaded(source.loaded):
        raise changed_task(log.folder, changes)
    return inputs


def _seeds(task: Task, header: Header, log: Log, original: Original[Header, Log] | None) -> list[str]:
    """The genomes that the run starts from: the task's own, and then any from an earlier run."""
    first = len(task.seeds) + header.inherited
    if len(log) or original:
        earlier = (original.log if original else log).individuals(first, start=len(task.seeds))
        return [*task.seeds, *(seed.genome for seed in earlier)]
    folder = header.settings.start_from
    return [*task.seeds, *(inherited(folder, task) if folder else ())]
