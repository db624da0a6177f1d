"""Turns the tables of a space's engine into the messages of its topics."""

import numpy as np

from tidewalk.core.shards import Shard
from tidewalk.events.encode import Messages, Output, table_messages, table_output
from tidewalk.events.outputs import SHARD
from tidewalk.space.tables import Results, Table

# For each topic: the engine's table, and the columns of the key.
_STREAMS = {
    "contacts": ("contact_events", ("a", "b")),
    "components": ("component_events", ("component",)),
    "triangles": ("triangle_events", ("a", "b", "c")),
    "encounters": ("encounter_events", ("a", "b")),
    "pairs": ("pairs", ("a", "b")),
}


def event_messages(results: Results, shard: Shard) -> list[Output]:
    return [
        table_output(suffix, _of_shard(results[name], shard), key)
        for suffix, (name, key) in _STREAMS.items()
    ]


def centrality_messages(rows: Table, shard: Shard) -> Messages:
    return table_messages("centrality", _of_shard(rows, shard), ("node",))


def _of_shard(table: Table, shard: Shard) -> Table:
    """Make component ids unique, and name the shard, since an object that moves has been in two."""
    if not (shard.is_part and table.name in ("contact_events", "component_events", "centrality")):
        return table
    columns = [
        shard.unique(values) if name in ("component", "other") else values
        for name, values in table.held.items()
    ]
    if table.name == "component_events":
        return Table(table.name, *columns, columns=table.columns)
    numbers = np.full(table.rows, shard.index)
    return Table(table.name, *columns, numbers, columns=(*table.columns, SHARD))
