"""From the settings that were given to a session in a claimed folder. Wrong ones leave no folder behind."""

import contextlib
import glob
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ulmus import models
from ulmus.core.errors import UlmusError, Warn
from ulmus.core.seeding import digest
from ulmus.elites.earlier_import import as_it_began
from ulmus.elites.finding import check_names
from ulmus.elites.header import Identity, read_header
from ulmus.elites.origin import unshared
from ulmus.elites.replay import Original
from ulmus.elites.session import Session
from ulmus.elites.settings import CHANGEABLE, Settings
from ulmus.models.spec import check_effort
from ulmus.run.approvals import Approvals
from ulmus.run.cluster_jobs import cluster_of
from ulmus.run.folder import claim, with_watchers
from ulmus.run.log import Log
from ulmus.run.model_pool import ModelPool, named
from ulmus.run.settings import validate
from ulmus.tasks.source import TaskSource
from ulmus.tasks.task_secrets import collect_secrets


@contextlib.contextmanager
def open_session(
    source: TaskSource,
    out: Path | None,
    settings: Mapping[str, Any],
    warn: Warn,
    original: Original | None = None,
) -> Iterator[Session]:
    given = {name: value for name, value in settings.items() if value is not None}
    objects: dict[str, Any] = {}
    if "model" in given:
        given["model"], objects = named(given["model"])
    if "judge" in given:
        [given["judge"]], judges = named([given["judge"]], taken=objects)
        objects |= judges
    check_names(source, merged := source.under(given))
    checked = validate(Settings, merged)
    collect_secrets(source, checked)
    check_effort(checked.reasoning_effort)
    for spec in (*checked.model, checked.judge):
        check_effort(spec.reasoning_effort if spec else None)
        if spec and spec.name not in objects:
            models.check_name(spec.name)
    for warning in source.warnings:
        warn(warning)
    is_named_by_settings = out is None
    out = out or unshared(_folder_for(source, given, checked), source.origin)
    with (
        contextlib.closing(source),
        claim(out) as log,
        cluster_of(checked, warn_all := with_watchers(warn, log.location), checked.patience)
        or contextlib.nullcontext() as cluster,
    ):
        pool = ModelPool(
            warn_all,
            cluster,
            Approvals(given if source.folder else merged),
            objects=objects,
            services=source.services,
            trusts_scorer=not source.domain,
        )
        session = Session(source, given, log, pool, warn, original)
        pool.remember_approvals(session.settings)
        try:
            yield session
        except UlmusError as error:
            if is_named_by_settings and len(log):
                error.add_note(f"To go on with this run under other settings, give out={str(log.folder)!r}.")
            raise


def _folder_for(source: TaskSource, given: Mapping[str, Any], checked: Settings) -> Path:
    """It is named after the task and its settings, so the same call resumes, in a later version too."""
    options = source.chosen(source.under(given))
    identity = Identity.of(source.build(options))

    def folder_for(scorer: str, checked: Settings) -> Path:
        label = digest(
            identity.model_copy(update={"scorer": scorer}).model_dump(exclude_defaults=True),
            source.decisive(source.dumped(options, defaults=False)),
            checked.model_dump(mode="json", exclude={*CHANGEABLE, "model", "judge"}, exclude_defaults=True),
            [spec.decisive() for spec in (*checked.model, checked.judge) if spec],
        )
        return Path("runs", f"{source.name}-{label[:8]}")

    if (folder := folder_for(identity.scorer, checked)).exists() or not source.evaluator:
        return folder
    # Format 1 hashed a task folder's evaluator in another way, and the run keeps that hash as its salt.
    earlier = Path("runs").glob(f"{glob.escape(source.name)}-*")
    for other in sorted(earlier, key=os.path.getmtime, reverse=True):
        with contextlib.suppress(UlmusError), Log(other) as log:
            stored = read_header(log)
            then = folder_for(stored.salt or identity.scorer, as_it_began(stored, checked, given))
            if stored.identity.scorer in ("", identity.scorer) and then == other:
                return other
    return folder
