"""Draws random numbers inside kernels, with the SplitMix64 generator."""

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.hashing import GOLDEN_GAMMA, mix
from tidewalk.core.jit import helper_kernel

Rng = NDArray[np.uint64]


def new_rng(generator: np.random.Generator) -> Rng:
    """Return the state of a new generator, an array of one number that each draw advances."""
    return generator.integers(2**64, size=1, dtype=np.uint64)


@helper_kernel
def _next_bits(rng: Rng) -> np.uint64:
    rng[0] += GOLDEN_GAMMA
    return mix(rng[0])


@helper_kernel
def uniform(rng: Rng) -> float:
    """Draw a number that is at least 0 and less than 1."""
    return float(np.int64(_next_bits(rng) >> np.uint64(11))) * 2.0**-53


@helper_kernel
def below(rng: Rng, count: int) -> int:
    """Draw an integer from 0 to `count` - 1."""
    return int(uniform(rng) * count)
