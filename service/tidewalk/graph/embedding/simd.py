"""Gives kernels a SIMD type of sixteen float32 numbers, and the operations on it.

LLVM maps the type onto whatever vector registers the machine has. Writing it out keeps six rows in
registers at once, which the compiler's own vectoriser does not do. Nothing here checks bounds.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir

from tidewalk.core.jit import Argument, Emitter, intrinsic, overload_operator, register_type
from tidewalk.graph.arrays import Vectors

SIMD_WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_INT = ir.IntType(32)
_simd = register_type("simd", _VECTOR)


def aligned_rows(count: int, dimensions: int) -> Vectors:
    """Return rows of zeros that start on cache lines, each padded to whole SIMD vectors."""
    width = -(-dimensions // SIMD_WIDTH) * SIMD_WIDTH
    numbers = np.zeros(count * width + SIMD_WIDTH, np.float32)
    first = -numbers.ctypes.data // 4 % SIMD_WIDTH
    return numbers[first : first + count * width].reshape(count, width)


def _address(emitter: Emitter, array: Argument, row: Argument, column: Argument) -> Any:
    """Return a pointer to the vector that starts at `array[row, column]`."""
    element = emitter.element(array, [emitter.cast(index, np.intp) for index in (row, column)])
    return emitter.builder.bitcast(element, _VECTOR.as_pointer())


def _shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT, SIMD_WIDTH), order))


@intrinsic(_simd)
def load(emitter: Emitter, array: Argument, row: Argument, column: Argument) -> Any:
    """Load `array[row, column : column + 16]`."""
    return emitter.builder.load(_address(emitter, array, row, column), align=4)


@intrinsic()
def store(
    emitter: Emitter, array: Argument, row: Argument, column: Argument, values: Argument
) -> None:
    emitter.builder.store(values.value, _address(emitter, array, row, column), align=4)


@intrinsic(_simd)
def broadcast(emitter: Emitter, number: Argument) -> Any:
    """Put the number in every element."""
    first = emitter.builder.insert_element(_VECTOR(None), emitter.cast(number, np.float32), _INT(0))
    return _shuffle(emitter.builder, first, first, [0] * SIMD_WIDTH)


@intrinsic(_simd)
def clip(emitter: Emitter, values: Argument, lowest: Argument, highest: Argument) -> Any:
    builder, value, low, high = emitter.builder, values.value, lowest.value, highest.value
    value = builder.select(builder.fcmp_ordered(">", value, low), value, low)
    return builder.select(builder.fcmp_ordered("<", value, high), value, high)


@intrinsic(_simd)
def sums(emitter: Emitter, terms: Argument) -> Any:
    """Element i is the sum over the elements of `terms[i]`. The elements beyond the tuple are 0."""
    builder, partial = emitter.builder, emitter.items(terms)
    # Each round folds two vectors into one, which has half as many elements for each term.
    for stride in (1, 2, 4, 8):
        partial += [_VECTOR(None)] * (len(partial) % 2)
        kept = [element + SIMD_WIDTH * bool(element & stride) for element in range(SIMD_WIDTH)]
        crossed = [element ^ stride for element in kept]
        partial = [
            builder.fadd(_shuffle(builder, *pair, kept), _shuffle(builder, *pair, crossed))
            for pair in zip(partial[0::2], partial[1::2], strict=True)
        ]
    return partial[0]


def _define(operation: Any, instruction: str) -> None:
    @intrinsic(_simd)
    def elementwise(emitter: Emitter, left: Argument, right: Argument) -> Any:
        return getattr(emitter.builder, instruction)(left.value, right.value, flags=["contract"])

    overload_operator(operation, _simd, elementwise)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
