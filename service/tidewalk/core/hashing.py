"""The hash function of the compiled hash tables."""

from typing import Any

from numpy.typing import NDArray

from tidewalk.core.jit import inlined_kernel


@inlined_kernel
def first_cell(cells: NDArray[Any], key: int) -> int:
    """Where the search for a 64-bit key begins, in a table whose length is a power of two."""
    mixed = key * 0x2545F4914F6CDD1D
    return ((mixed ^ (mixed >> 29)) * 0x1E3779B97F4A7C15 >> 32) & (len(cells) - 1)
