"""A built-in domain as the source of a task."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ulmus.core.fields import listed
from ulmus.core.files import read_text
from ulmus.core.operator import Operator
from ulmus.core.seeding import digest
from ulmus.core.task import Task
from ulmus.domains.domain import BuiltInDomain
from ulmus.tasks.fingerprint import draws_pictures, fingerprint
from ulmus.tasks.seeds import read_seed
from ulmus.tasks.source import TaskSource


def domain_source(kind: type[BuiltInDomain], instance: BuiltInDomain | None = None) -> TaskSource:
    given = {name: getattr(instance, name) for name in instance.model_fields_set} if instance else {}
    return TaskSource(
        kind.name,
        kind.name,
        kind,
        _build,
        {**kind.defaults, **given},
        kind.operators,
        files=kind.files,
        scripts=kind.scripts,
        warnings=[
            f"{kind.__name__}.{name} has no effect in a subclass of a built-in task. To choose everything "
            "yourself, subclass ulmus.Domain."
            for name in ("description", "language", "minimize", "measures", "noisy", "stages")
            if hasattr(kind, name)
        ],
    )


def beside(config: Path, values: Mapping[str, Any], source: TaskSource) -> dict[str, Any]:
    """A YAML file's settings, with their paths taken from its folder. A seed may be a file's name."""

    def seed(given: Any) -> Any:
        is_file = isinstance(given, str) and os.path.isfile(config.parent / given)
        return read_text(config.parent / given) if is_file else given

    found = dict(values)
    for name, value in values.items():
        if isinstance(value, str) and (name in source.files or source.is_script(name, value)):
            found[name] = str(config.parent / Path(value).expanduser())
        elif name == "seeds" and isinstance(value, str | list):
            found[name] = list(map(seed, listed(value)))
    return found


def _build(domain: BuiltInDomain) -> Task:
    task = domain.task()
    own = {name: Operator(getattr(domain, name), name=name) for name in domain.operators}
    return replace(
        task,
        seeds=tuple(
            dict.fromkeys(read_seed(seed, task.brief.language) for seed in domain.seeds or task.seeds)
        ),
        instruction=domain.instruction,
        operators=replace(task.operators, own={**task.operators.own, **own}),
        draw=draw if draws_pictures(draw := getattr(domain, "draw", None)) else None,
        fingerprint=digest(task.fingerprint, fingerprint((type(domain), *domain.hooks()))),
    )
