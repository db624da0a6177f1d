"""Pieces of segments, stored sixteen to a block so that one vector comparison tests them all."""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir

from tidewalk.core.jit import Argument, Emitter, intrinsic
from tidewalk.space.compiled import Array
from tidewalk.space.records import layout

LANES = 16

# x, y, z and `half` are as in a piece. Only `end` has to be exact: it must tell a piece that ends
# as another starts from one that overlaps it.
BLOCK = layout(
    end=("f8", LANES),
    **dict.fromkeys(("start", "x", "y", "z", "half"), ("f4", LANES)),
    segment=("u4", LANES),
)


def empty_blocks(count: int) -> Array:
    """Blocks whose fields each begin a cache line."""
    memory = np.zeros(count * BLOCK.itemsize + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return memory[skip : skip + count * BLOCK.itemsize].view(BLOCK)


@intrinsic(np.int64, probe=(np.float64, *[np.float32] * 6, np.uint32), count=np.int64)
def match_lanes(
    emitter: Emitter, block: Argument, probe: Argument, pairs: Argument, count: Argument
) -> Any:
    """For kernels: append the block's matches to `pairs`, which needs room for LANES more.

    `probe` is (since, until, x, y, z, outer, inner, piece). It does this, without a branch:

        for lane in range(LANES):
            distance = math.dist((x, y, z), (block.x[lane], block.y[lane], block.z[lane]))
            half = block.half[lane]
            stays_in = half > 0 and distance < inner - half
            near = distance <= outer + abs(half) and not stays_in
            if near and block.end[lane] > since and block.start[lane] <= until:
                pairs[:, count] = piece, block.segment[lane]
                count += 1
        return count
    """
    builder, word, single = emitter.builder, ir.IntType(32), ir.FloatType()
    words, wide = ir.VectorType(word, LANES), count.value.type

    def load(field: str, lane: Any) -> Any:
        return builder.load(emitter.field(block, field, ir.VectorType(lane, LANES)), align=4)

    def spread(value: Any) -> Any:
        vector = ir.VectorType(value.type, LANES)(None)
        vector = builder.insert_element(vector, value, word(0))
        return builder.shuffle_vector(vector, vector, words(None))

    def store(row: int, vector: Any) -> None:
        address = emitter.element(pairs, [wide(row), count.value])
        builder.store(vector, builder.bitcast(address, words.as_pointer()), align=4)

    def square(vector: Any) -> Any:
        return builder.fmul(vector, vector)

    since, until, *centre, outer, inner, piece = map(spread, emitter.items(probe))
    gaps = (builder.fsub(load(axis, single), own) for axis, own in zip("xyz", centre, strict=True))
    squared, half = reduce(builder.fadd, map(square, gaps)), load("half", single)
    reach = builder.fadd(outer, emitter.call(f"llvm.fabs.v{LANES}f32", half.type, [half]))
    within, room = builder.fcmp_ordered("<=", squared, square(reach)), builder.fsub(inner, half)
    positive = (builder.fcmp_ordered(">", each, spread(single(0))) for each in (half, room))
    stays_in = reduce(builder.and_, positive, builder.fcmp_ordered("<", squared, square(room)))
    overlaps = builder.and_(
        builder.fcmp_ordered(">", load("end", ir.DoubleType()), since),
        builder.fcmp_ordered("<=", load("start", single), until),
    )
    matches = builder.and_(builder.and_(within, builder.not_(stays_in)), overlaps)
    compress = f"llvm.experimental.vector.compress.v{LANES}i32"
    store(0, piece)
    store(1, emitter.call(compress, words, [load("segment", word), matches, words(ir.Undefined)]))
    found = builder.ctpop(builder.bitcast(matches, ir.IntType(LANES)))
    return builder.add(count.value, builder.zext(found, wide))
