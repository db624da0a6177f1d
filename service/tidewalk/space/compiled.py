"""What the space engine's kernels share."""

from typing import Any, cast

from numba import types
from numpy.typing import NDArray

from tidewalk.core.jit import Function, kernel

Array = NDArray[Any]

Record = Any
"""One row of a structured array. In a kernel it is a reference: writing to it writes the array."""

Point = tuple[float, float, float]


def inner_kernel(function: Function) -> Function:
    """Compile a function that only kernels call, in the least time.

    It gets no Python wrapper, and one version for all widths of integer where numba would compile
    one for each width and for each constant.
    """
    compiled: Any = kernel(no_cpython_wrapper=True, forceinline=True)(function)
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: resolve(
        tuple(types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds), named
    )
    return cast(Function, compiled)
