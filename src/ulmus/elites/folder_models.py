"""The models of a task folder's run when it resumes, after an edit of the folder or with a new flag."""

from collections.abc import Collection

from ulmus.core.errors import UsageError
from ulmus.elites.header import Header
from ulmus.models.spec import Sampling
from ulmus.tasks.source import TaskSource


def following_the_folder(
    stored: Header, wanted: Header, resumed: Header, source: TaskSource, given: Collection[str]
) -> Header:
    """`resumed`, with the models that a new run would have. What the folder leaves out is not kept."""
    if "model" in given or not stored.has_model:
        return resumed
    specs = resumed.settings.model
    if stored.defaults.get("model") != wanted.defaults.get("model"):
        if source.why_no_model:
            raise UsageError(source.why_no_model)
        specs = wanted.settings.model
    elif [spec.name for spec in specs] == [spec.name for spec in wanted.settings.model]:
        then, now = dict(stored.settings), dict(wanted.settings)
        changed = [name for name in Sampling.model_fields if name in given and then[name] != now[name]]
        specs = tuple(spec.model_copy(update=dict.fromkeys(changed)) for spec in specs)
    return resumed.model_copy(update={"settings": resumed.settings.model_copy(update={"model": specs})})
