"""The device and the number type that suit this machine."""

import glob
import sys
import threading
from dataclasses import dataclass, replace
from typing import Any, Self

from ulmus.core.machine import GPU_DEVICES
from ulmus.models.embedded.native import processor
from ulmus.models.embedded.pieces import PoolShape

_GB = 2**30
_DRIVER = _GB // 2  # about what CUDA and cuBLAS take of a card
# Their activations can pass 65,504, the largest float16. vLLM refuses that type for Gemma 2 and 3 and GLM-4.
_OVERFLOW_FLOAT16 = "gemma2", "gemma3", "gemma4", "glm4"

TURN = threading.RLock()  # models take turns on the device, and their tokenizers are not for two threads


@dataclass(frozen=True)
class Hardware:
    device: str
    dtype: str  # for transformers' layers
    label: str
    block: int  # prompts are read and cached in pieces of this many tokens
    step_cost: float  # a step's fixed cost, in units of the cost of one more token
    memory: int  # bytes for keys and values; never from what is free, which would make runs differ
    total_memory: int | None = None  # of a GPU

    def suited_to(self, config: Any) -> Self:
        """With bfloat16 in place of float16 for a model that needs its range, or where it costs nothing."""
        is_free = self.device == "mps" and str(config.dtype).endswith("bfloat16")
        if self.dtype == "float16" and (is_free or config.model_type.startswith(_OVERFLOW_FLOAT16)):
            return replace(self, dtype="bfloat16")
        return self

    def slots(self, shape: PoolShape, itemsize: int, weights: int = 0) -> int:
        """How many tokens' keys and values to make room for, beside that many bytes of weights.

        On a GPU they get at most half of what the weights and the driver leave. The rest is for a pass.
        """
        wanted = max(shape.least_slots, shape.fitting(self.memory, itemsize))
        if self.total_memory is None:
            return wanted
        return min(wanted, shape.fitting(max(0, self.total_memory - weights - _DRIVER) // 2, itemsize))


def detect() -> Hardware:
    """Torch takes seconds and 200 MB to import, so it is asked only if there may be a GPU."""
    signs = *GPU_DEVICES, "/proc/driver/nvidia"  # with no display, its devices appear at CUDA's first call
    if sys.platform == "linux" and not any(glob.glob(f"{sign}*") for sign in signs):
        return cpu()
    import torch

    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(0)
        dtype = "bfloat16" if card.major >= 8 else "float16"  # older cards only emulate bfloat16
        return Hardware("cuda", dtype, card.name, 256, 400, card.total_memory // 5, card.total_memory)
    if torch.backends.mps.is_available():
        return Hardware("mps", "float16", "Apple GPU", 256, 150, 2 * _GB, torch.mps.recommended_max_memory())
    return cpu()


def cpu() -> Hardware:
    # Without instructions for it, bfloat16 is several times slower than float32.
    dtype = "bfloat16" if processor.HAS_BFLOAT16 else "float32"
    return Hardware("cpu", dtype, f"CPU ({processor.DESCRIPTION})", 64, 8, _GB)
