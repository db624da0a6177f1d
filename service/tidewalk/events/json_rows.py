"""Writes columns as one JSON text for each row. orjson spells the values, a column at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import orjson

from tidewalk.core.byte_strings import Bytes, ByteStrings, Indices, as_array, copy_bytes
from tidewalk.core.coded import AnyColumn, Coded, IdLists
from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import inlined_kernel, kernel
from tidewalk.core.words import equal_to, first_marked, word_at

_QUOTE, _BACKSLASH, _COMMA, _OPENING, _CLOSING, _N, _ZERO = b'"\\,[]n0'
_SLACK = 32  # bytes past the end of each buffer, so that short copies can all have this size


class JsonColumn(NamedTuple):
    """A column's values in JSON, with commas between. All are scalars, or all arrays of those."""

    text: memoryview
    blank: int  # the first byte of the values that are to be left out
    last: int  # a byte that comes only at the end of each value, or after it; 0 if there is none

    @classmethod
    def of(cls, values: AnyColumn, zero_is_blank: bool = False) -> "JsonColumn":
        """NaN and None are blank. `zero_is_blank` is for integers."""
        if isinstance(values, Coded | IdLists):
            return cls._of_coded(values)
        numbers = values.dtype != object
        listed = np.ascontiguousarray(values) if numbers else values.tolist()
        text = memoryview(orjson.dumps(listed, option=orjson.OPT_SERIALIZE_NUMPY))[1:-1]
        last, count = (_CLOSING, len(values)) if text[0] == _OPENING else (_COMMA, len(values) - 1)
        if not numbers and np.count_nonzero(as_array(text) == last) != count:
            last = 0
        return cls(text, _ZERO if zero_is_blank else _N, last)

    @classmethod
    def _of_coded(cls, column: Coded | IdLists) -> "JsonColumn":
        """Each name is spelled once, however many rows have it."""
        spelled = cls.of(column.names)
        items = json_rows([(b"", spelled)], b",", len(column.names))
        if isinstance(column, Coded):
            rows = ByteStrings.joined([items.take(column.codes)])
            return spelled._replace(text=rows.data.data[:-1])
        spans = column.codes, column.starts, column.stops
        text = np.empty(_listed_size(items.sizes, *spans) + _SLACK, np.uint8)
        end = _list(items.data, items.starts, items.sizes, *spans, text)
        last = 0 if (as_array(spelled.text) == _CLOSING).any() else _CLOSING
        return cls(text.data[: end - 1], _N, last)


def json_rows(parts: Sequence[tuple[bytes, JsonColumn]], ending: bytes, count: int) -> ByteStrings:
    """For each row, join the values that are not blank, each after its label, and the ending."""
    pieces = [*(piece for label, column in parts for piece in (label, column.text, b",")), ending]
    source = as_array(b"".join([*pieces, bytes(_SLACK)]))
    starts = np.cumsum([0, *map(len, pieces)])
    marks = np.array([(column.blank, column.last) for _, column in parts], np.int64)
    labels = sum(map(len, pieces[::3]))
    target, bounds = np.empty(len(source) + count * labels, np.uint8), np.zeros(count + 1, np.int64)
    _join(source, starts, starts[1:-1:3].copy(), marks, target, bounds)
    return ByteStrings(as_array(target), bounds[:-1], np.diff(bounds))


@kernel
def _join(
    source: Bytes, starts: Indices, cursors: Indices, marks: Indices, target: Bytes, bounds: Indices
) -> None:
    """`source` has a label, values and a comma for each column, and then the ending."""
    at = widen(0)
    for row in range(1, len(bounds)):
        for column in range(len(cursors)):
            start, last = cursors[column], marks[column, 1]
            end = (
                _find(source, start, last) + (last == _CLOSING)
                if last
                else _end_of_value(source, start)
            )
            if source[np.uint64(start)] != marks[column, 0]:
                at = _append(target, at, source, starts[3 * column], starts[3 * column + 1])
                at = _append(target, at, source, start, end)
            cursors[column] = end + 1
        bounds[row] = at = _append(target, at, source, starts[-2], starts[-1])


@kernel
def _listed_size(sizes: Indices, codes: Indices, starts: Indices, stops: Indices) -> int:
    size = 2 * len(starts)
    for row in range(len(starts)):
        for place in range(starts[row], stops[row]):
            size += sizes[np.uint64(codes[np.uint64(place)])]
    return size


@kernel
def _list(
    items: Bytes,
    item_starts: Indices,
    sizes: Indices,
    codes: Indices,
    starts: Indices,
    stops: Indices,
    target: Bytes,
) -> int:
    """Write a JSON array and a comma for each row. Each of the `items` ends in a comma."""
    at = widen(0)
    for row in range(len(starts)):
        target[at], at = _OPENING, at + 1
        for place in range(starts[row], stops[row]):
            code = np.uint64(codes[np.uint64(place)])
            at = _append(target, at, items, item_starts[code], item_starts[code] + sizes[code])
        target[at - 1], target[at], at = _CLOSING, _COMMA, at + 1
    return at


@inlined_kernel
def _append(target: Bytes, at: int, source: Bytes, start: int, stop: int) -> int:
    copy_bytes(target, at, source, start, _SLACK)
    if stop - start > _SLACK:
        copy_bytes(target, at, source, start, stop - start)
    return at + stop - start


@inlined_kernel
def _find(source: Bytes, at: int, byte: int) -> int:
    while True:
        found = equal_to(word_at(source, at, at + 8), byte)
        if found:
            return at + widen(first_marked(found))
        at += 8


@inlined_kernel
def _end_of_value(source: Bytes, at: int) -> int:
    quoted = nested = False
    while quoted or nested or source[np.uint64(at)] != _COMMA:
        byte = source[np.uint64(at)]
        quoted ^= byte == _QUOTE
        if not quoted and (byte == _OPENING or byte == _CLOSING):  # noqa: SIM109
            nested = byte == _OPENING
        at += 2 if byte == _BACKSLASH else 1
    return at
