"""Sixteen float32 numbers as one value in a kernel, and the operations on it.

LLVM maps the type onto whatever vector registers the machine has. Writing it out keeps six rows in
registers at once, which the compiler's own vectoriser does not do. Nothing here checks bounds.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir

from tidewalk.core.jit import Argument, Emitter, intrinsic, overload_operator, register_type
from tidewalk.graph.arrays import Vectors

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_lanes = register_type("lanes", _VECTOR)


def aligned_rows(count: int, dimensions: int) -> Vectors:
    """Rows of zeros that start on cache lines, each padded to a whole number of lanes."""
    width = -(-dimensions // LANES) * LANES
    numbers = np.zeros(count * width + LANES, np.float32)
    first = -numbers.ctypes.data // 4 % LANES
    return numbers[first : first + count * width].reshape(count, width)


def _address(emitter: Emitter, array: Argument, row: Argument, column: Argument) -> Any:
    """Return a pointer to the vector that starts at `array[row, column]`."""
    element = emitter.element(array, [emitter.cast(index, np.intp) for index in (row, column)])
    return emitter.builder.bitcast(element, _VECTOR.as_pointer())


def _shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT, LANES), order))


@intrinsic(_lanes)
def load(emitter: Emitter, array: Argument, row: Argument, column: Argument) -> Any:
    """Load `array[row, column : column + 16]`."""
    return emitter.builder.load(_address(emitter, array, row, column), align=4)


@intrinsic()
def store(
    emitter: Emitter, array: Argument, row: Argument, column: Argument, lanes: Argument
) -> None:
    emitter.builder.store(lanes.value, _address(emitter, array, row, column), align=4)


@intrinsic(_lanes)
def spread(emitter: Emitter, number: Argument) -> Any:
    """Put the number in every lane."""
    first = emitter.builder.insert_element(_VECTOR(None), emitter.cast(number, np.float32), _INT(0))
    return _shuffle(emitter.builder, first, first, [0] * LANES)


@intrinsic(_lanes)
def clip(emitter: Emitter, values: Argument, lowest: Argument, highest: Argument) -> Any:
    builder, value, low, high = emitter.builder, values.value, lowest.value, highest.value
    value = builder.select(builder.fcmp_ordered(">", value, low), value, low)
    return builder.select(builder.fcmp_ordered("<", value, high), value, high)


@intrinsic(_lanes)
def sums(emitter: Emitter, terms: Argument) -> Any:
    """Lane i is the sum over the lanes of `terms[i]`. The lanes beyond the tuple are 0."""
    builder, partial = emitter.builder, emitter.items(terms)
    # Each round folds two vectors into one, which has half as many lanes for each term.
    for stride in (1, 2, 4, 8):
        partial += [_VECTOR(None)] * (len(partial) % 2)
        kept = [lane + LANES * bool(lane & stride) for lane in range(LANES)]
        crossed = [lane ^ stride for lane in kept]
        partial = [
            builder.fadd(_shuffle(builder, *pair, kept), _shuffle(builder, *pair, crossed))
            for pair in zip(partial[0::2], partial[1::2], strict=True)
        ]
    return partial[0]


def _define(operation: Any, instruction: str) -> None:
    @intrinsic(_lanes)
    def lane_by_lane(emitter: Emitter, left: Argument, right: Argument) -> Any:
        return getattr(emitter.builder, instruction)(left.value, right.value, flags=["contract"])

    overload_operator(operation, _lanes, lane_by_lane)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
