"""Finds the wanted values in JSON messages, in one pass over their bytes.

It recognises only what is certainly valid JSON, and judges no value. Any other message it leaves
out whole, for pydantic to take or to explain. It never reads past the end of a message.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.byte_strings import Bytes, ByteStrings, Indices, as_array
from tidewalk.core.intrinsics import widen
from tidewalk.core.jit import helper_kernel, inlined_kernel, kernel
from tidewalk.core.words import same_bytes
from tidewalk.events.scalars import QUOTE, after_scalar, after_space, after_string, peek

Path = tuple[str | int, ...]

NOT_A_SCALAR = -1
_OBJECT, _ARRAY, _COMMA, _COLON, _BACKSLASH = b"{[,:\\"
_TO_CLOSE = 2  # a closing bracket or brace is this far after the opening one in ASCII
_MAX_DEPTH, _MAX_STEPS = 32, 1024
_EVENT, _UNWANTED = 0, -1  # nodes of the tree of paths


class Cells(NamedTuple):
    """For each event, what stands at each path. The last three have the shape [nodes, events]."""

    message: Indices
    item: Indices  # its place in the message's array, or -1
    starts: Indices
    sizes: Indices  # 0 where the path leads nowhere, or NOT_A_SCALAR
    numbers: NDArray[np.float64]  # NaN for a scalar that is not a number, or is a rare one

    def take(self, rows: Indices) -> "Cells":
        return Cells._make(np.take(column, rows, axis=-1) for column in self)


class _Tree(NamedTuple):
    """Each node is one step from its parent: a key in `keys`, or else an index."""

    parents: Indices
    indices: Indices
    key_starts: Indices
    key_sizes: Indices
    keys: Bytes


# One step of a layout: the text between two values, and the value that follows it.
_STEP = np.dtype([("start", "i8"), ("size", "i8"), ("node", "i8"), ("scalar", "?")], align=True)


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
        count = _scan(*text, self._tree, stack, np.empty(_MAX_STEPS, _STEP), cells, recognised)
        return Cells._make(column[..., :count] for column in cells), recognised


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
    layout: NDArray[Any],
    cells: Cells,
    recognised: NDArray[np.bool_],
) -> int:
    """A message is an object, or an array of one or more objects. Returns the number of events.

    Most events differ from the one before only in their scalars, so its layout is tried first.
    """
    row = steps = widen(0)
    for message in range(len(sizes)):
        first_row, stop = row, starts[message] + sizes[message]
        at = after_space(data, starts[message], stop)
        listed, whole = peek(data, at, stop) == _ARRAY, False
        at = after_space(data, at + listed, stop)
        while peek(data, at, stop) == _OBJECT:
            cells.message[row], cells.item[row] = message, row - first_row if listed else -1
            end = _after_like_event(data, at, stop, layout, steps, cells, row) if steps else -1
            if end < 0:
                end, steps = _after_event(data, at, stop, tree, stack, layout, cells, row)
            row += 1
            if end < 0:
                break
            at = after_space(data, end, stop)
            separator = peek(data, at, stop) if listed else 0
            at = after_space(data, at + listed, stop)
            if separator != _COMMA:
                whole = at == stop and (not listed or separator == _ARRAY + _TO_CLOSE)
                break
        recognised[message] = whole
        while not whole and row > first_row:
            row -= 1
            _clear(cells, row)
    return row


@inlined_kernel
def _clear(cells: Cells, row: int) -> None:
    for node in range(len(cells.sizes)):
        cells.sizes[node, row] = 0


@inlined_kernel
def _after_like_event(
    data: Bytes, at: int, stop: int, layout: NDArray[Any], steps: int, cells: Cells, row: int
) -> int:
    """Fill a row from an object that has this layout, and return where it ends, or else -1."""
    for index in range(steps):
        step = layout[index]
        start = at + step["size"]
        if start > stop or not same_bytes(data, at, data, step["start"], step["size"]):
            return -1
        at = _after_value(data, start, stop, step["node"], step["scalar"], cells, row)
        if at < 0:
            return -1
    return at


@inlined_kernel
def _after_value(
    data: Bytes, at: int, stop: int, node: int, scalar: bool, cells: Cells, row: int
) -> int:
    """Note a value in its cell. It passes over a scalar, and stays before any other."""
    end, number = after_scalar(data, at, stop) if scalar else (at, np.nan)
    if node != _UNWANTED:
        cell = np.uint64(node), np.uint64(row)
        cells.starts[cell], cells.numbers[cell] = at, number
        cells.sizes[cell] = end - at if scalar else NOT_A_SCALAR
    return end


@helper_kernel
def _after_event(
    data: Bytes,
    at: int,
    stop: int,
    tree: _Tree,
    stack: Indices,
    layout: NDArray[Any],
    cells: Cells,
    row: int,
) -> tuple[int, int]:
    """Fill a row from the object at `at`. Returns where it ends, or -1, and its layout's length.

    `stack` keeps `parent`, `closer` and `index` for the objects and arrays around the present one.
    """
    depth = index = steps = widen(0)
    parent, closer, value_end, at = widen(_EVENT), _OBJECT + _TO_CLOSE, at, at + 1
    _clear(cells, row)
    while at >= 0:
        at = after_space(data, at, stop)
        if peek(data, at, stop) == closer:
            depth, at = depth - 1, at + 1
            if depth < 0:
                _note_step(layout, steps, value_end, at, _UNWANTED, False)
                return at, steps + 1 if steps < len(layout) else 0
            parent, closer, index = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            continue
        if index and peek(data, at, stop) != _COMMA:
            break
        at = after_space(data, at + (index > 0), stop)
        if closer == _ARRAY + _TO_CLOSE:
            node = _child_at(tree, parent, index)
        else:
            node, at = _after_key(data, at, stop, tree, parent)
        # pydantic has its own rule for a key that comes twice.
        if at < 0 or depth == _MAX_DEPTH or (node != _UNWANTED and cells.sizes[node, row]):
            break
        byte, index = peek(data, at, stop), index + 1
        scalar = byte != _OBJECT and byte != _ARRAY
        _note_step(layout, steps, value_end, at, node, scalar)
        at = value_end = _after_value(data, at, stop, node, scalar, cells, row)
        steps += 1
        if not scalar:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = parent, closer, index
            depth, parent, closer, index, at = depth + 1, node, byte + _TO_CLOSE, 0, at + 1
    return -1, 0


@inlined_kernel
def _note_step(
    layout: NDArray[Any], index: int, start: int, stop: int, node: int, scalar: bool
) -> None:
    if index < len(layout):
        step = layout[index]
        step["start"], step["size"], step["node"], step["scalar"] = (
            start,
            stop - start,
            node,
            scalar,
        )


@inlined_kernel
def _after_key(data: Bytes, at: int, stop: int, tree: _Tree, parent: int) -> tuple[int, int]:
    """Return a key's node, and where its value is or else -1. A key with an escape gives -1."""
    end = after_string(data, at + 1, stop) if peek(data, at, stop) == QUOTE else -1
    if end < 0:
        return _UNWANTED, -1
    colon, size = after_space(data, end, stop), end - at - 2
    value = after_space(data, colon + 1, stop) if peek(data, colon, stop) == _COLON else -1
    for place in range(at, end):
        if data[place] == _BACKSLASH:
            return _UNWANTED, -1
    for node in range(len(tree.parents)):
        alike = tree.key_sizes[node] == size and tree.parents[node] == parent
        if alike and same_bytes(data, at + 1, tree.keys, tree.key_starts[node], size):
            return node, value
    return _UNWANTED, value


@inlined_kernel
def _child_at(tree: _Tree, parent: int, index: int) -> int:
    for node in range(len(tree.parents)):
        if tree.indices[node] == index and tree.parents[node] == parent:
            return node
    return _UNWANTED
