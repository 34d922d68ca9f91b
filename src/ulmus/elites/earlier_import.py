"""A task folder's run that began when Ulmus translated the folder's models in another way.

A run holds only hashes of what its folder set, so a new translation looks like an edit of the folder.
Such a run keeps its models and their sampling, unless a flag changes them.
"""

from collections.abc import Collection

from ulmus.core.errors import Warn
from ulmus.elites.header import Header
from ulmus.elites.settings import Settings
from ulmus.models.spec import Sampling, decisive

# Among a run's `defaults`. Raise the number when the same files come to give other models or sampling.
TRANSLATION = {"translation": "2"}
_TRANSLATED = "model", "bandit", *Sampling.model_fields


def is_earlier(stored: Header) -> bool:
    has_begun = bool(stored.settings.model or stored.arms)
    return has_begun and not TRANSLATION.items() <= stored.defaults.items()


def keeping_models(stored: Header, wanted: Header, given: Collection[str], warn: Warn) -> Header:
    """`wanted`, as if the folder said of models what it said when the stored run began."""
    then, now = dict(stored.settings), dict(wanted.settings)
    changed = [
        name for name in _TRANSLATED if name not in given and decisive(then[name]) != decisive(now[name])
    ]
    if not is_earlier(stored) or not (changed or set(given) & set(_TRANSLATED)):
        return wanted
    if changed and stored.has_model:
        warn(
            f"The run keeps the {', '.join(changed)} that it began with under an earlier Ulmus, "
            "although a new run of this folder would differ."
        )
    theirs = {*_TRANSLATED, *TRANSLATION}
    defaults = {name: value for name, value in wanted.defaults.items() if name not in theirs}
    defaults |= {name: value for name, value in stored.defaults.items() if name in theirs}
    return wanted.model_copy(update={"defaults": defaults})


def as_it_began(stored: Header, settings: Settings, given: Collection[str]) -> Settings:
    """Today's settings, with those of models as the folder gave them to the stored run."""
    if not is_earlier(stored):
        return settings
    then, unset = dict(stored.settings), dict(Settings.model_validate({}))
    names = (name for name in _TRANSLATED if name not in given)
    return settings.model_copy(
        update={name: (then if name in stored.defaults else unset)[name] for name in names}
    )
