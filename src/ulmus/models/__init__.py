"""Models, by the specification `KIND:NAME`. Each kind is a module with a function `load(name)`."""

import importlib

from ulmus.core.errors import UsageError, missing_extra
from ulmus.core.model import Model

DEFAULT = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"

# The module, and the extra that it needs.
_KINDS = {"hf": ("ulmus.models.embedded.model", "local")}


def check_spec(spec: str) -> None:
    kind, _, name = spec.partition(":")
    if kind not in _KINDS or not name:
        kinds = " or ".join(f"{kind}:NAME" for kind in _KINDS)
        raise UsageError(f"Unknown model {spec!r}. Write {kinds}, for example {DEFAULT}.")


def load_model(spec: str) -> Model:
    check_spec(spec)
    kind, _, name = spec.partition(":")
    module, extra = _KINDS[kind]
    try:
        load = importlib.import_module(module).load
    except ModuleNotFoundError as error:
        raise missing_extra(f"{error.name} is not installed: the model {spec}", extra) from None
    model: Model = load(name)
    return model
