"""The device and the number type that suit this machine."""

import threading
from dataclasses import dataclass

import torch

_GB = 2**30

TURN = threading.RLock()  # models take turns on the device, and their tokenizers are not for two threads


@dataclass(frozen=True)
class Hardware:
    device: str
    dtype: torch.dtype
    label: str
    block: int  # prompts are read and cached in pieces of this many tokens
    step_cost: float  # a step's fixed cost, in units of the cost of one more token
    memory: int  # bytes for keys and values; never from what is free, which would make runs differ
    rounds: bool = False  # whether whole numbers of 16 bits are faster than float32


def detect() -> Hardware:
    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(0)
        dtype = torch.bfloat16 if card.major >= 8 else torch.float16  # older cards only emulate bfloat16
        return Hardware("cuda", dtype, card.name, 256, 400, card.total_memory // 5)
    if torch.backends.mps.is_available():
        return Hardware("mps", torch.float16, "Apple GPU", 256, 150, 2 * _GB)
    # Without instructions for it, bfloat16 is several times slower than float32.
    return cpu(torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32)


def cpu(dtype: torch.dtype) -> Hardware:
    vectors = torch.backends.cpu.get_cpu_capability()
    return Hardware("cpu", dtype, f"CPU ({vectors})", 64, 8, _GB, rounds=vectors.startswith("AVX"))
