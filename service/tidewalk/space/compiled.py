"""What the space engine's kernels share."""

from typing import Any

from llvmlite import ir
from numpy.typing import NDArray

from tidewalk.core.jit import (
    Argument,
    Emitter,
    Function,
    inlined_kernel,
    intrinsic,
    with_wide_integers,
)

Array = NDArray[Any]

Record = Any
"""One row of a structured array. In a kernel it is a reference: writing to it writes the array."""

Point = tuple[float, float, float]


def inner_kernel(function: Function) -> Function:
    """Compile a function that only kernels call: inlined, and once for all widths of integer."""
    return with_wide_integers(inlined_kernel(function))


@intrinsic()
def copy_record(emitter: Emitter, target: Argument, source: Argument) -> None:
    """For kernels: `target[...] = source` for records, with a few wide moves."""
    builder, byte_pointer, long = emitter.builder, ir.IntType(8).as_pointer(), ir.IntType(64)
    memmove = builder.module.declare_intrinsic("llvm.memmove", [byte_pointer, byte_pointer, long])
    pointers = [builder.bitcast(each.value, byte_pointer) for each in (target, source)]
    builder.call(memmove, [*pointers, long(source.kind.size), ir.IntType(1)(0)])


@inner_kernel
def least(new: float, known: float) -> float:
    """`min` in one instruction. A `new` that is NaN is passed over."""
    return new if new < known else known


@inner_kernel
def most(new: float, known: float) -> float:
    return new if new > known else known
