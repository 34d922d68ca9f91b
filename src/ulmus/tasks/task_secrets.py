"""Registers a task's secrets for masking before it runs, and refuses those that would be logged or sent."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ulmus.core import secrets
from ulmus.core.errors import UsageError, Warn
from ulmus.core.scripts import SCRIPTS
from ulmus.core.task import Task
from ulmus.tasks.secret_files import secrets_in
from ulmus.tasks.settings import EvaluationSettings
from ulmus.tasks.source import TaskSource


def collect_secrets(source: TaskSource | None, settings: EvaluationSettings) -> None:
    """Register the secrets in the models' settings, the passed variables, and the task's files."""
    specs = [spec for spec in (*settings.model, settings.judge) if spec]
    variables = [spec.api_key_env for spec in (*specs, settings)]
    secrets.add([*(source.keys if source else ()), *(spec.api_key or "" for spec in specs)])
    secrets.add(os.environ.get(name, "") for name in variables if name)
    secrets.add_variables(settings.pass_env)
    if source and source.folder:
        places = [source.folder, *(Path(os.path.expanduser(path)) for path in settings.allow_read)]
    else:
        scripts = (getattr(sys.modules.get(name), "__file__", None) for name in (*SCRIPTS, "__main__"))
        places = [Path(script) for script in scripts if script]
        places += {Path(".env"), *(script.with_name(".env") for script in places)}
    secrets.add(secrets_in(places), sure=False)


def check_for_secrets(task: Task, options: Mapping[str, Any], warn: Warn) -> None:
    """Refuse a key in a seed or an option, which are logged unmasked. Warn of one in the description."""
    texts = {f"Seed {number}": seed for number, seed in enumerate(task.seeds)}
    texts |= {f"The setting {name}": value for name, value in options.items() if isinstance(value, str)}
    for what, text in texts.items():
        if secrets.holds_a_key(text):
            raise UsageError(
                f"{what} seems to hold a key, which would be logged and sent to the model. Remove it."
            )
    if secrets.masked(task.brief.description) != task.brief.description:
        warn(f"The description seems to hold a secret. The model gets {secrets.MASK} in its place.")
