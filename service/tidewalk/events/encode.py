"""Encodes the engines' results as the keys and values of output messages."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from tidewalk.events.decode import Fault
from tidewalk.events.outputs import Embedding, GraphCentrality, Rejected
from tidewalk.space.tables import Table

if TYPE_CHECKING:
    import polars as pl

# Below the 1 MiB that brokers take by default.
MAX_VALUE_BYTES = 1_000_000
_TRUNCATED_BYTES = 50_000
_TRUNCATED_REASONS = 100


class Messages(NamedTuple):
    """Messages for the topic with this suffix, in order."""

    suffix: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]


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
    """Encode each row as a message. A key of several columns becomes a JSON array."""
    if not table.rows:
        return Messages(suffix, [], [])
    parts = [table[name].tolist() for name in key]
    if len(parts) == 1:
        keys = [str(part).encode() for part in parts[0]]
    else:
        keys = list(map(orjson.dumps, zip(*parts, strict=True)))
    return Messages(suffix, keys, json_lines(table.to_polars()))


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
    values = [
        orjson.dumps(GraphCentrality(node=node, degree=degree, pagerank=pagerank))
        for node, degree, pagerank in zip(nodes, degrees.tolist(), pageranks.tolist(), strict=True)
    ]
    return Messages("centrality", [node.encode() for node in nodes], values)


def tombstones(suffix: str, keys: Sequence[bytes]) -> Messages:
    return Messages(suffix, keys, [None] * len(keys))


def rejections(records: Sequence[Any], faults: list[Fault]) -> Iterator[Rejected]:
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
        if len(orjson.dumps(rejected)) > MAX_VALUE_BYTES:
            _truncate(rejected, record.value)
        yield rejected


def _attach(rejected: Rejected, value: bytes | None) -> None:
    try:
        rejected["original"] = None if value is None else value.decode()
    except UnicodeDecodeError:
        rejected["original_base64"] = base64.b64encode(value or b"").decode()


def _truncate(rejected: Rejected, value: bytes) -> None:
    rejected["truncated"] = True
    rejected.pop("original", None)
    rejected.pop("original_base64", None)
    _attach(rejected, value[:_TRUNCATED_BYTES])
    if len(orjson.dumps(rejected)) > MAX_VALUE_BYTES:
        first = list(rejected["items"].items())[:_TRUNCATED_REASONS]
        rejected["items"] = {reason: items[:_TRUNCATED_REASONS] for reason, items in first}
