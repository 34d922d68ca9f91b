"""Loading an `hf:` model, and choosing what runs it."""

from dataclasses import asdict
from typing import Any

import transformers

from ulmus.core.errors import UlmusError, UsageError, Warn, needs_extra
from ulmus.models.embedded.hardware import Hardware, detect
from ulmus.models.embedded.loading import load_checkpoint, source_folders
from ulmus.models.embedded.model import EmbeddedModel, ModelInfo, out_of_memory_as
from ulmus.models.embedded.native import processor, weight_cache, weights
from ulmus.models.embedded.native.runner import NativeRunner
from ulmus.models.embedded.native.weights import Weights
from ulmus.models.embedded.packed import PackedDecoder
from ulmus.models.embedded.pieces import PoolShape
from ulmus.models.spec import ModelSpec


def load(spec: ModelSpec, warn: Warn) -> EmbeddedModel:
    name, hardware = spec.name.removeprefix("hf:"), detect()
    if spec.reasoning_effort:
        warn(f"{spec.name} has no reasoning_effort, so that setting does nothing for it.")
    in_8_bits = processor.HAS_AVX2 and spec.dtype in (None, "int8")
    may_be_native = hardware.device == "cpu" and (in_8_bits or spec.dtype in (None, "float32"))

    def is_native(config: Any) -> bool:
        return may_be_native and weights.supports(config)

    def dtype_for(config: Any) -> str:
        if spec.dtype == "int8" and not (in_8_bits and is_native(config)):
            raise UsageError(
                f"{spec.name} cannot run in int8 on {hardware.label}. That is for Llama, Mistral, Qwen2 and "
                "Qwen3 on a CPU with AVX2. Give --dtype auto, or float32, bfloat16 or float16."
            )
        if is_native(config):
            return _dtype_to_pack(name, exact=not in_8_bits)
        return spec.dtype or hardware.suited_to(config).dtype

    with out_of_memory_as(f"There is not enough memory for {name}. Free some, or use a smaller model."):
        stored = _StoredWeights(name, warn)
        if found := stored.entry(exact=not in_8_bits).read() if may_be_native else None:
            transformers.logging.set_verbosity_error()
            kind = getattr(transformers, found[1]["tokenizer"])  # AutoTokenizer would import torch
            tokenizer = kind.from_pretrained(stored.sources[-1], local_files_only=True)
        else:
            with needs_extra(f"the model {spec.name}", "local"):
                network, tokenizer = load_checkpoint(name, hardware.device, dtype_for)
            if not is_native(network.config):
                return in_transformers(spec.name, network, tokenizer, hardware)
            if (now := _StoredWeights(name, warn)).stamp != stored.stamp:  # as it was downloaded just now
                stored, (network, tokenizer) = now, load_checkpoint(name, hardware.device, dtype_for)
            found = stored.store(network, tokenizer, exact=not in_8_bits)
        usual, notes = found
        runner = NativeRunner(
            usual, stored.exact if in_8_bits else None, PoolShape(**notes["pool"]), hardware
        )
        return EmbeddedModel(
            spec.name, ModelInfo(**notes["info"]), tokenizer, PackedDecoder(runner, hardware)
        )


def in_transformers(name: str, network: Any, tokenizer: Any, hardware: Hardware) -> EmbeddedModel:
    """A model that runs in transformers' own layers. It takes the network over, and changes them."""
    from ulmus.models.embedded import general, torch_runner

    info = ModelInfo.of(network)
    if torch_runner.supports(network.config):
        runner = torch_runner.TorchRunner(network, hardware)
        return EmbeddedModel(name, info, tokenizer, PackedDecoder(runner, hardware))
    return EmbeddedModel(name, info, tokenizer, general.GeneralDecoder(network))


def _dtype_to_pack(name: str, *, exact: bool) -> str:
    """The checkpoint's own, unless an adapter's change to exact weights would be lost in its rounding."""
    return "float32" if exact and len(source_folders(name)) > 1 else "auto"


class _StoredWeights:
    """A model's weights for our kernels, as its files were when this was made."""

    def __init__(self, name: str, warn: Warn) -> None:
        self._name, self._warn, self.sources = name, warn, source_folders(name)
        self.stamp = weight_cache.stamp_of(self.sources)

    def entry(self, *, exact: bool) -> weight_cache.Entry:
        return weight_cache.Entry(self.sources, self.stamp, exact=exact)

    def store(self, network: Any, tokenizer: Any, *, exact: bool) -> tuple[Weights, Any]:
        recipe = weights.recipe(network, exact=exact)
        notes = {
            "info": asdict(ModelInfo.of(network)),
            "pool": asdict(PoolShape.of(network.config)),
            "tokenizer": type(tokenizer).__name__,
        }
        try:
            found = self.entry(exact=exact).write(recipe, notes) if self.sources else None
        except OSError as error:
            found = None
            self._warn(
                f"The packed weights of {self._name} cannot be kept in {weight_cache.folder()}: "
                f"{error.strerror}. So each start is slower. To keep them elsewhere, set HF_ASSETS_CACHE."
            )
        return found or (weights.in_memory(recipe), notes)

    def exact(self) -> Weights:
        """These are twice the size of those in 8 bits, so they are packed only when a request needs them."""
        if found := self.entry(exact=True).read():
            return found[0]
        if weight_cache.stamp_of(self.sources) != self.stamp:
            raise UlmusError(
                f"The files of {self._name} have changed since it was loaded. Run the same command again."
            )
        source = str(self.sources[0]) if self.sources else self._name
        network, tokenizer = load_checkpoint(source, "cpu", lambda config: _dtype_to_pack(source, exact=True))
        return self.store(network, tokenizer, exact=True)[0]
