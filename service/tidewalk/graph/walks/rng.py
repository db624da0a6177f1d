"""Random numbers inside kernels: SplitMix64, with its state in an array of one number."""

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.jit import helper_kernel

Dice = NDArray[np.uint64]


def new_dice(generator: np.random.Generator) -> Dice:
    return generator.integers(2**64, size=1, dtype=np.uint64)


@helper_kernel
def _bits(dice: Dice) -> np.uint64:
    dice[0] += np.uint64(0x9E3779B97F4A7C15)
    bits: np.uint64 = dice[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@helper_kernel
def uniform(dice: Dice) -> float:
    """A number in [0, 1)."""
    return float(np.int64(_bits(dice) >> np.uint64(11))) * 2.0**-53


@helper_kernel
def below(dice: Dice, count: int) -> int:
    """One of 0 to `count` - 1."""
    return int(uniform(dice) * count)
