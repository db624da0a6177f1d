"""Machine operations that both engines' kernels use."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir

from tidewalk.core.jit import Argument, Emitter, intrinsic

widen: Callable[[Any], int] = cast(Any, np.int64)
"""Converts an integer to int64 in a kernel, where `int` would keep its width."""

unsigned: Callable[[Any], int] = cast(Any, np.uint64)
"""Spares an index in a kernel the test for counting from the end. Do no arithmetic on it."""


@intrinsic(index=np.int64)
def prefetch(emitter: Emitter, array: Argument, index: Argument) -> None:
    """For kernels: start loading `array.flat[index]` into the cache. Any index is safe."""
    builder, data = emitter.builder, emitter.data(array)
    byte_pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
    address = builder.bitcast(builder.gep(data, [index.value]), byte_pointer)
    size = emitter.size_of(data.type.pointee)
    kind = ir.FunctionType(ir.VoidType(), [byte_pointer, word, word, word])
    function = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], kind)
    # A large record may lie across cache lines.
    for offset in (*range(0, size - 8, 64), size - 1) if size > 32 else (0,):
        line = builder.gep(address, [word(offset)])
        builder.call(function, [line, word(0), word(3), word(1)])  # to read, to keep, data


@intrinsic(np.int64, bits=np.int64)
def lowest_bit(emitter: Emitter, bits: Argument) -> Any:
    """For kernels: the number of the lowest bit that is set, or 64."""
    return emitter.builder.cttz(bits.value, ir.IntType(1)(0))
