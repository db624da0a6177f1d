"""What the space engine's kernels share."""

from typing import Any

from numpy.typing import NDArray

from tidewalk.core.jit import Function, inlined_kernel, with_wide_integers

Array = NDArray[Any]

Record = Any
"""One row of a structured array. In a kernel it is a reference: writing to it writes the array."""

Point = tuple[float, float, float]


def inner_kernel(function: Function) -> Function:
    """Compile a function that only kernels call: inlined, and once for all widths of integer."""
    return with_wide_integers(inlined_kernel(function))


@inner_kernel
def least(new: float, known: float) -> float:
    """`min` in one instruction. A `new` that is NaN is passed over."""
    return new if new < known else known


@inner_kernel
def most(new: float, known: float) -> float:
    return new if new > known else known
