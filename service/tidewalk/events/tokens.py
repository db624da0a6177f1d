"""Remembers what each JSON scalar of a field came to, so that an id is validated only once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.byte_strings import Bytes, ByteStrings, Indices, copy_bytes
from tidewalk.core.hashing import GOLDEN_GAMMA, first_cell
from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.core.words import same_bytes, word_at

_LEAST_TOKENS, _MOST_TOKENS = 2**10, 2**18
_BYTES_A_TOKEN = 32
_COMMA = ord(",")

Validate = Callable[[bytes], tuple[NDArray[Any], NDArray[np.bool_]]]
"""Turns a JSON array of tokens into their values, and says which of them are valid."""


class _Table(NamedTuple):
    """Token `code` is in `text` from `bounds[code]` to `bounds[code + 1]`, with a comma last."""

    cells: NDArray[np.int32]
    bounds: Indices
    text: Bytes


class TokenCache:
    """A hash table of tokens. When it is full it starts empty again, and up to a limit larger."""

    def __init__(self, validate: Validate, dtype: type) -> None:
        self._validate, self._dtype = validate, dtype
        self._clear(_LEAST_TOKENS, 0)

    def _clear(self, room: int, longest: int) -> None:
        text = np.empty(room * _BYTES_A_TOKEN + longest, np.uint8)
        self._table = _Table(np.full(2 * room, -1, np.int32), np.zeros(room + 1, np.int64), text)
        self._values: NDArray[Any] = np.empty(room, self._dtype)
        self._valid = np.empty(room, bool)
        self._count = 0

    def values_of(self, tokens: ByteStrings) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Return each token's value, and whether it is valid. Each must be one whole scalar."""
        table, known, codes = self._table, self._count, np.empty(len(tokens), np.int64)
        done, count = _code(table, known, tokens.data, tokens.starts, tokens.sizes, codes)
        if count > known:
            listed = table.text[table.bounds[known] : table.bounds[count] - 1].tobytes()
            new = self._validate(b"[" + listed + b"]")
            (self._values[known:count], self._valid[known:count]), self._count = new, count
        values, valid = self._values.take(codes[:done]), self._valid.take(codes[:done])
        if done == len(tokens):
            return values, valid
        self._clear(min(4 * len(self._values), _MOST_TOKENS), int(tokens.sizes.max()))
        later_values, later_valid = self.values_of(tokens.take(slice(done, None)))
        return np.concatenate([values, later_values]), np.concatenate([valid, later_valid])


@kernel
def _code(
    table: _Table, count: int, data: Bytes, starts: Indices, sizes: Indices, codes: Indices
) -> tuple[int, int]:
    """Find or add tokens until the table is full. Returns the rows done, and the tokens in it."""
    cells, bounds, text = table
    for row in range(len(sizes)):
        start, size, key = starts[row], sizes[row], np.uint64(0)
        for at in range(start, start + size, 8):
            key = (key ^ key >> np.uint64(32)) * GOLDEN_GAMMA + word_at(data, at, start + size)
        cell = first_cell(cells, widen(key))
        while cells[cell] >= 0 and not _is_token(table, cells[cell], data, start, size):
            cell = (cell + 1) & (len(cells) - 1)
        if cells[cell] < 0:
            end = bounds[count] + size
            if count + 1 == len(bounds) or end >= len(text):
                return row, count
            copy_bytes(text, bounds[count], data, start, size)
            text[end], bounds[count + 1], cells[cell] = _COMMA, end + 1, count
            count += 1
        codes[row] = cells[cell]
    return len(sizes), count


@inlined_kernel
def _is_token(table: _Table, code: int, data: Bytes, start: int, size: int) -> bool:
    own = table.bounds[code]
    return table.bounds[code + 1] - own == size + 1 and same_bytes(
        table.text, own, data, start, size
    )
