"""Machine operations that both engines' kernels use."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

widen: Callable[[Any], int] = cast(Any, np.int64)
"""In a kernel `int` keeps an integer's width, and each width would compile its own callee."""


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """For kernels: start loading `array.flat[index]` into the cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        byte_pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), byte_pointer)
        size = context.get_abi_sizeof(data.type.pointee)
        kind = ir.FunctionType(ir.VoidType(), [byte_pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], kind)
        # A large record may lie across two cache lines.
        for offset in (0, size - 1) if size > 32 else (0,):
            line = builder.gep(address, [word(offset)])
            builder.call(function, [line, word(0), word(3), word(1)])  # to read, to keep, data
        return context.get_dummy_value()

    return types.void(array, types.int64), emit
