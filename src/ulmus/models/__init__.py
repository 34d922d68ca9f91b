"""Models, by the specification `KIND:NAME`. Each kind is a module with a function `load(spec, warn)`.

Those that a scorer calls as embedders, and embedded classifiers, have functions of their own.
"""

import contextlib
import importlib
from collections.abc import Iterator

from ulmus.core.errors import UsageError, Warn, needs_extra
from ulmus.core.model import Model, Role
from ulmus.models.spec import ModelSpec

DEFAULT = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
FINETUNE = "finetune.json"  # marks the folder of a fine-tune

_EMBEDDING_SERVICES = "openai", "gemini", "openrouter", "azure", "cohere", "vllm", "llamacpp"
_SERVICES = *_EMBEDDING_SERVICES, "anthropic", "bedrock"

# The module, and the extra that it needs.
KINDS = {
    "hf": ("ulmus.models.embedded.opening", "local"),
    **dict.fromkeys(_SERVICES, ("ulmus.models.hosted.providers", "all")),
    "ollama": ("ulmus.models.hosted.ollama_api", "all"),
    "triton": ("ulmus.models.hosted.triton_api", "triton"),
    "claude": ("ulmus.models.programs.claude", "all"),
    "codex": ("ulmus.models.programs.codex", "all"),
}
_ENCODERS = {
    ("hf", "classifier"): ("ulmus.models.embedded.encoders", "load_classifier"),
    ("hf", "embedder"): ("ulmus.models.embedded.encoders", "load_embedder"),
    **{
        (kind, "embedder"): ("ulmus.models.hosted.providers", "load_embedder") for kind in _EMBEDDING_SERVICES
    },
}
_kept: list[dict[tuple[str, str | None, Role], Model]] = []  # one for each `kept_loaded` that is open


@contextlib.contextmanager
def kept_loaded() -> Iterator[None]:
    """Within this block, each `hf:` model is loaded once, and shared by the runs that follow one another."""
    _kept.append({})
    try:
        yield
    finally:
        _kept.pop()


def is_encoder(spec: str, role: Role) -> bool:
    return role == "embedder" or (spec.partition(":")[0], role) in _ENCODERS


def check_name(spec: str) -> None:
    kind, _, name = spec.partition(":")
    if kind == "python":
        raise UsageError(f"The model {spec} is a Python object. Give it again, as model=, from Python.")
    maker, _, rest = spec.partition("/")
    if maker in KINDS and rest:
        raise UsageError(f"Unknown model {spec!r}. Write it with a colon: {maker}:{rest}.")
    if kind not in KINDS or not name:
        kinds = ", ".join(f"{kind}:NAME" for kind in KINDS)
        raise UsageError(f"Unknown model {spec!r}. Write one of {kinds}; for example {DEFAULT}.")


def load_model(spec: ModelSpec, warn: Warn = print, role: Role = "judge") -> Model:
    check_name(spec.name)
    kind = spec.name.partition(":")[0]
    if role == "embedder" and (kind, role) not in _ENCODERS:
        kinds = ", ".join(f"{kind}:" for kind, its_role in _ENCODERS if its_role == role)
        raise UsageError(f"{spec.name} gives no embeddings. Name an embedder of one of the kinds {kinds}")
    if kind not in ("hf", "triton", "claude", "codex") and (spec.api_base or "").startswith("grpc"):
        raise UsageError(f"{spec.name} is not reached over gRPC. Give it an http:// or https:// address.")
    module, extra = KINDS[kind]
    module, function = _ENCODERS.get((kind, role), (module, "load"))
    with needs_extra(f"the model {spec.name}", extra):
        load = getattr(importlib.import_module(module), function)
    kept = _kept[0] if _kept and kind == "hf" else {}
    if (key := (spec.name, spec.dtype, role)) not in kept:
        kept[key] = load(spec, warn)
    return kept[key]
