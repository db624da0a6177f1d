"""Pieces of segments, stored sixteen to a block so that one vector comparison tests them all."""

from typing import Any

import numpy as np
from llvmlite import ir

from tidewalk.core.jit import Argument, Emitter, intrinsic
from tidewalk.space.compiled import Array
from tidewalk.space.records import layout

LANES = 16

# u and v are where a piece's midpoint lies in the grid. Only `end` has to be exact: it must tell
# a piece that ends as another starts from one that overlaps it.
BLOCK = layout(
    end=("f8", LANES), start=("f4", LANES), u=("f4", LANES), v=("f4", LANES), segment=("u4", LANES)
)


def empty_blocks(count: int) -> Array:
    """Blocks whose fields each begin a cache line."""
    memory = np.zeros(count * BLOCK.itemsize + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return memory[skip : skip + count * BLOCK.itemsize].view(BLOCK)


@intrinsic(np.int64, probe=(np.float64, *[np.float32] * 4, np.uint32), count=np.int64)
def match_lanes(
    emitter: Emitter, block: Argument, probe: Argument, pairs: Argument, count: Argument
) -> Any:
    """For kernels: append the block's matches to `pairs`, which needs room for LANES more.

    `probe` is (since, until, u, v, reach squared, piece). It does what this does, without a branch:

        for lane in range(LANES):
            near = (block.u[lane] - u) ** 2 + (block.v[lane] - v) ** 2 <= reach_squared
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

    since, until, u, v, reach, piece = map(spread, emitter.items(probe))
    du, dv = builder.fsub(load("u", single), u), builder.fsub(load("v", single), v)
    distance = builder.fadd(builder.fmul(du, du), builder.fmul(dv, dv))
    overlaps = builder.and_(
        builder.fcmp_ordered(">", load("end", ir.DoubleType()), since),
        builder.fcmp_ordered("<=", load("start", single), until),
    )
    matches = builder.and_(builder.fcmp_ordered("<=", distance, reach), overlaps)
    compress = f"llvm.experimental.vector.compress.v{LANES}i32"
    store(0, piece)
    store(1, emitter.call(compress, words, [load("segment", word), matches, words(ir.Undefined)]))
    found = builder.ctpop(builder.bitcast(matches, ir.IntType(LANES)))
    return builder.add(count.value, builder.zext(found, wide))
