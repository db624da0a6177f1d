"""The hash functions that kernels use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import inlined_kernel

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # the step between the inputs of `mix` in SplitMix64


@inlined_kernel
def mix(bits: np.uint64) -> np.uint64:
    """Scramble 64 bits one to one, as SplitMix64 does. Stored checkpoints depend on the result."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined_kernel
def first_cell(cells: NDArray[Any], key: int) -> int:
    """Where the search for a 64-bit key begins, in a table whose length is a power of two."""
    # Unsigned, since the compiler assumes that a signed product does not overflow. It would then
    # shift differently wherever it can tell that the key is positive.
    mixed = np.uint64(key) * np.uint64(0x2545F4914F6CDD1D)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x1E3779B97F4A7C15)
    return widen(mixed >> np.uint64(32)) & (len(cells) - 1)
