"""What the processor that Numba compiles for can do, and the sizes that follow from it."""

import platform

from numba.core import codegen, config

# Tests compile for lesser processors by setting NUMBA_CPU_NAME and NUMBA_CPU_FEATURES.
_named = vars(config)["CPU_FEATURES"]
_FEATURES = frozenset((codegen.get_host_cpu_features() if _named is None else _named).split(","))

HAS_AVX2 = "+avx2" in _FEATURES
HAS_AVX512 = "+avx512bw" in _FEATURES
HAS_VNNI = not _FEATURES.isdisjoint({"+avx512vnni", "+avxvnni"})  # dot products of bytes, in one instruction
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES
DESCRIPTION = (
    "AVX-512" if HAS_AVX512 else "AVX2" if HAS_AVX2 else platform.machine()
) + " with VNNI" * HAS_VNNI

LANES = 16
# Two registers on x86. Sums in one each are too few to keep the multipliers busy.
WIDE = 2 * LANES if HAS_AVX512 else LANES
