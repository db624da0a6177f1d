"""Finds the wanted values in JSON messages, in one pass over their bytes.

It recognises only what is certainly valid JSON, and judges no value. Any other message it leaves
out whole, for pydantic to take or to explain. It never reads past the end of a message.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.byte_strings import Bytes, ByteStrings, Indices, as_array
from tidewalk.core.jit import helper_kernel, inlined_kernel, kernel
from tidewalk.events.scalars import (
    QUOTE,
    after_number,
    after_plain_text,
    after_space,
    after_string,
    after_word,
    peek,
)

Path = tuple[str | int, ...]

NOT_A_SCALAR = -1
_OBJECT, _ARRAY, _COMMA, _COLON = b"{[,:"
_TO_CLOSE = 2  # a closing bracket or brace is this far after the opening one in ASCII
_MAX_DEPTH = 32
_EVENT, _UNWANTED = 0, -1  # nodes of the tree of paths


class Cells(NamedTuple):
    """For each event, what stands at each path. The last three have the shape [nodes, events]."""

    message: Indices
    item: Indices  # its place in the message's array, or -1
    starts: Indices
    sizes: Indices  # 0 where the path leads nowhere, or NOT_A_SCALAR
    numbers: NDArray[np.float64]  # NaN for a scalar that is not a number, or is a rare one

    def take(self, rows: slice | Indices) -> "Cells":
        return Cells._make(column[..., rows] for column in self)


class _Tree(NamedTuple):
    """Each node is one step from its parent: a key in `keys`, or else an index."""

    parents: Indices
    indices: Indices
    key_starts: Indices
    key_sizes: Indices
    keys: Bytes


class Scanner:
    """`nodes` gives each path its row in the cells."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.nodes: dict[Path, int] = {(): _EVENT}
        for path in paths:
            for length in range(len(path)):
                self.nodes.setdefault(path[: length + 1], len(self.nodes))
        steps = [path[-1] if path else -1 for path in self.nodes]
        keys = ByteStrings.of([each.encode() if isinstance(each, str) else None for each in steps])
        parents = np.array([self.nodes[path[:-1]] for path in self.nodes])
        indices = np.array([min(each, 2**62) if isinstance(each, int) else -1 for each in steps])
        self._tree = _Tree(parents, indices, keys.starts, keys.sizes, as_array(keys.data))

    def scan(self, messages: ByteStrings) -> tuple[Cells, NDArray[np.bool_]]:
        """Return the events of the messages that it recognises, and which messages those are."""
        text = messages.data, messages.starts, messages.sizes
        room = _most_events(*text)
        (message, item), shape = np.empty((2, room), np.int64), (len(self.nodes), room)
        starts, sizes = np.empty(shape, np.int64), np.zeros(shape, np.int64)
        cells = Cells(message, item, starts, sizes, np.empty(shape))
        recognised, stack = np.zeros(len(messages), bool), np.empty((_MAX_DEPTH, 3), np.int64)
        count = _scan(*text, self._tree, stack, cells, recognised)
        return cells.take(slice(count)), recognised


@kernel
def _most_events(data: Bytes, starts: Indices, sizes: Indices) -> int:
    count = len(sizes)
    for row in range(len(sizes)):
        start, stop = starts[row], starts[row] + sizes[row]
        if peek(data, start, stop) != _OBJECT:
            for at in range(start, stop):
                count += data[np.uint64(at)] == _OBJECT
    return count


@kernel
def _scan(
    data: Bytes,
    starts: Indices,
    sizes: Indices,
    tree: _Tree,
    stack: Indices,
    cells: Cells,
    recognised: NDArray[np.bool_],
) -> int:
    """A message is an object, or an array of one or more objects. Returns the number of events."""
    row = 0
    for message in range(len(sizes)):
        first_row, stop = row, starts[message] + sizes[message]
        at = after_space(data, starts[message], stop)
        listed, whole = peek(data, at, stop) == _ARRAY, False
        at = after_space(data, at + listed, stop)
        while peek(data, at, stop) == _OBJECT:
            cells.message[row], cells.item[row] = message, row - first_row if listed else -1
            at = _after_event(data, at, stop, tree, stack, cells, row)
            row += 1
            if at < 0:
                break
            separator = peek(data, at, stop) if listed else 0
            at = after_space(data, at + listed, stop)
            if separator != _COMMA:
                whole = at == stop and (not listed or separator == _ARRAY + _TO_CLOSE)
                break
        recognised[message] = whole
        while not whole and row > first_row:
            row -= 1
            for node in range(len(tree.parents)):
                cells.sizes[node, row] = 0
    return row


@helper_kernel
def _after_event(
    data: Bytes, at: int, stop: int, tree: _Tree, stack: Indices, cells: Cells, row: int
) -> int:
    """Fill a row from the object at `at`, and return where the next token is, or else -1.

    `stack` keeps `parent`, `closer` and `index` for the objects and arrays around the present one.
    """
    depth, parent, closer, index, node = 0, _EVENT, _OBJECT + _TO_CLOSE, 0, _EVENT
    at = after_space(data, at + 1, stop)
    while True:
        if peek(data, at, stop) == closer:
            at = after_space(data, at + 1, stop)
            if depth == 0:
                return at
            depth -= 1
            parent, closer, index = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            continue
        if index:
            if peek(data, at, stop) != _COMMA:
                return -1
            at = after_space(data, at + 1, stop)
        if closer == _ARRAY + _TO_CLOSE:
            node = _child_at(tree, parent, index)
        else:
            node, at = _after_key(data, at, stop, tree, parent, node)
        # pydantic has its own rule for a key that comes twice.
        if at < 0 or (node != _UNWANTED and cells.sizes[node, row]):
            return -1
        start, byte, index = at, peek(data, at, stop), index + 1
        if byte == _OBJECT or byte == _ARRAY:  # noqa: SIM109
            if depth == _MAX_DEPTH:
                return -1
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = parent, closer, index
            depth, parent, closer, index = depth + 1, node, byte + _TO_CLOSE, 0
            at, size, number = at + 1, NOT_A_SCALAR, np.nan
        else:
            at, number = _after_scalar(data, at, stop)
            size = at - start
            if at < 0:
                return -1
        if node != _UNWANTED:
            cells.starts[node, row], cells.sizes[node, row] = start, size
            cells.numbers[node, row] = number
        at = after_space(data, at, stop)


@inlined_kernel
def _after_scalar(data: Bytes, at: int, stop: int) -> tuple[int, float]:
    byte = peek(data, at, stop)
    if byte == QUOTE:
        return after_string(data, at + 1, stop), np.nan
    return (after_word(data, at, stop), np.nan) if byte > _COLON else after_number(data, at, stop)


@inlined_kernel
def _after_key(
    data: Bytes, at: int, stop: int, tree: _Tree, parent: int, previous: int
) -> tuple[int, int]:
    """Return a key's node, and where its value is or else -1. A key with an escape gives -1."""
    end = after_plain_text(data, at + 1, stop)
    colon = after_space(data, end + 1, stop)
    quoted = peek(data, at, stop) == QUOTE and peek(data, end, stop) == QUOTE
    if not (quoted and peek(data, colon, stop) == _COLON):
        return _UNWANTED, -1
    value, count, node = after_space(data, colon + 1, stop), len(tree.parents), max(previous, 0)
    for _ in range(0 if parent == _UNWANTED else count):
        node = node + 1 if node + 1 < count else 0  # keys tend to come in the order of their nodes
        if tree.key_sizes[node] == end - at - 1 and tree.parents[node] == parent:
            differ, shift = 0, tree.key_starts[node] - at - 1
            for place in range(at + 1, end):
                differ |= data[np.uint64(place)] ^ tree.keys[np.uint64(place + shift)]
            if not differ:
                return node, value
    return _UNWANTED, value


@inlined_kernel
def _child_at(tree: _Tree, parent: int, index: int) -> int:
    for node in range(len(tree.parents)):
        if tree.indices[node] == index and tree.parents[node] == parent:
            return node
    return _UNWANTED
