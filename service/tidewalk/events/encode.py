"""Encodes the engines' results as the keys and values of output messages."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import orjson

from tidewalk.core.byte_strings import Strings
from tidewalk.core.pieces import pieces
from tidewalk.events.decoded import Fault
from tidewalk.events.json_rows import JsonColumn, json_rows
from tidewalk.events.outputs import Embedding, GraphCentrality, Rejected
from tidewalk.space.tables import Column, Table, nested

if TYPE_CHECKING:
    import polars as pl

# Below the 1 MiB that brokers take by default.
MAX_VALUE_BYTES = 1_000_000
_TRUNCATED_SHARE = 20  # escaping can make the original six times as long
_TRUNCATED_REASONS = 100
_ROWS_AT_ONCE = 100_000


class Messages(NamedTuple):
    """Messages for the topic with this suffix, in order."""

    suffix: str
    keys: Strings
    values: Strings

    @property
    def rows(self) -> int:
        return len(self.values)


class LongTable(NamedTuple):
    """Messages that are encoded as they are sent, since a crowd's would not all fit in memory."""

    suffix: str
    table: Table
    key: Sequence[str]

    @property
    def rows(self) -> int:
        return self.table.rows

    def parts(self) -> Iterator[Messages]:
        for piece in pieces(self.rows, _ROWS_AT_ONCE):
            arrays = (array[piece] for array in self.table.held.values())
            part = Table(self.table.name, *arrays, columns=self.table.columns)
            yield table_messages(self.suffix, part, self.key)


Output = Messages | LongTable


def table_output(suffix: str, table: Table, key: Sequence[str]) -> Output:
    """`table_messages`, which is put off if the table is long."""
    return (LongTable if table.rows > _ROWS_AT_ONCE else table_messages)(suffix, table, key)


def json_lines(frame: "pl.DataFrame") -> list[bytes]:
    """Encode each row as a JSON object, leaving out its nulls."""
    used = frame.select(column for column in frame if column.null_count() < len(column))
    text = used.write_ndjson().encode()
    for column in used:
        if column.has_nulls():
            # This cannot match inside a string, where every quote is escaped.
            null = f'"{column.name}":null'.encode()
            first = column.name == used.columns[0]
            text = (
                text.replace(b"{" + null + b",", b"{") if first else text.replace(b"," + null, b"")
            )
    return text.splitlines()


def table_messages(suffix: str, table: Table, key: Sequence[str]) -> Messages:
    """Encode each row as a message without its blanks. A key of several columns is a JSON array.

    Neither the table's first column nor the first of a group may be optional.
    """
    if not table.rows:
        return Messages(suffix, [], [])
    texts = {
        column.name: JsonColumn.of(values, column.optional and column.kind == "integer")
        for column, values in zip(table.columns, table.held.values(), strict=True)
        if not (isinstance(values, np.ndarray) and values.dtype == float and np.isnan(values).all())
    }
    groups, closing = nested(table.columns), b"}"
    flat = [each for each in table.columns if each.attribute or "." not in each.name]
    parts = _members(b"{", flat, texts)
    for group, members in groups.items():
        opening = closing[1:] + b"," + orjson.dumps(group) + b":{"
        parts, closing = parts + _members(opening, members, texts, f"{group}."), b"}}"
    keys: Strings
    if len(key) > 1:
        listed = [(b"," if place else b"[", texts[name]) for place, name in enumerate(key)]
        keys = json_rows(listed, b"]", table.rows)
    elif table[key[0]].dtype == object:
        keys = list(map(str.encode, table[key[0]].tolist()))
    else:
        keys = json_rows([(b"", texts[key[0]])], b"", table.rows)
    return Messages(suffix, keys, json_rows(parts, closing, table.rows))


def _members(
    opening: bytes, columns: Sequence[Column], texts: dict[str, JsonColumn], prefix: str = ""
) -> list[tuple[bytes, JsonColumn]]:
    names = [column.name for column in columns if prefix + column.name in texts]
    return list(zip(_labels(opening, names), [texts[prefix + name] for name in names], strict=True))


def _labels(opening: bytes, names: list[str]) -> list[bytes]:
    return [(b"," if at else opening) + orjson.dumps(name) + b":" for at, name in enumerate(names)]


def embedding(
    node: str,
    model: str,
    version: int,
    moved: float,
    vector: Any,
    query: Any = None,
    candidate: Any = None,
) -> Embedding:
    """Make a message from a node's rows of `Updates`. NaN is encoded as null."""
    message = Embedding(node=node, vector=vector, model=model, version=version, moved=moved)
    if query is not None:
        message["query"], message["candidate"] = query, candidate if candidate.any() else None
    return message


def embedding_messages(nodes: Any, model: str, version: int, *columns: Any) -> Messages:
    """Encode a message for each node. `columns` hold the further arguments of `embedding`."""
    values = [
        orjson.dumps(embedding(node, model, version, *rows), option=orjson.OPT_SERIALIZE_NUMPY)
        for node, *rows in zip(nodes, *columns, strict=True)
    ]
    return Messages("embeddings", [node.encode() for node in nodes], values)


def rank_messages(nodes: Any, degrees: Any, pageranks: Any) -> Messages:
    columns = map(JsonColumn.of, (np.array(nodes, object), degrees, pageranks))
    labels = _labels(b"{", list(GraphCentrality.__annotations__))
    values = json_rows(list(zip(labels, columns, strict=True)), b"}", len(nodes))
    return Messages("centrality", [node.encode() for node in nodes], values)


def tombstones(suffix: str, keys: Sequence[bytes]) -> Messages:
    return Messages(suffix, keys, [None] * len(keys))


def rejections(
    records: Any, faults: list[Fault], max_bytes: int = MAX_VALUE_BYTES
) -> Iterator[Rejected]:
    """Make one rejection for each message with faults, however many of its events have one."""
    by_message = defaultdict(list)
    for fault in faults:
        by_message[fault.message].append(fault)
    for index in sorted(by_message):
        record, own = records[index], sorted(by_message[index])
        rejected = Rejected(
            reason=own[0].reason,
            topic=record.topic,
            partition=record.partition,
            offset=record.offset,
        )
        for fault in own:
            if fault.item is not None:
                rejected.setdefault("items", {}).setdefault(fault.reason, []).append(fault.item)
        _attach(rejected, record.value)
        if len(orjson.dumps(rejected)) > max_bytes:
            _truncate(rejected, record.value, max_bytes)
        yield rejected


def _attach(rejected: Rejected, value: bytes | None) -> None:
    try:
        rejected["original"] = None if value is None else value.decode()
    except UnicodeDecodeError:
        rejected["original_base64"] = base64.b64encode(value or b"").decode()


def _truncate(rejected: Rejected, value: bytes, max_bytes: int) -> None:
    rejected["truncated"] = True
    rejected.pop("original", None)
    rejected.pop("original_base64", None)
    _attach(rejected, value[: max_bytes // _TRUNCATED_SHARE])
    count = _TRUNCATED_REASONS
    while count and len(orjson.dumps(rejected)) > max_bytes:
        first = list(rejected.get("items", {}).items())[:count]
        rejected["items"], count = {reason: items[:count] for reason, items in first}, count // 2
