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
        table_output(suffix, _with_unique_components(results[name], shard), key)
        for suffix, (name, key) in _STREAMS.items()
    ]


def centrality_messages(rows: Table, shard: Shard) -> Messages:
    """A row says which shard it is from, since an object that moves has rows from two."""
    rows = _with_unique_components(rows, shard)
    if shard.is_part:
        numbers = np.full(rows.rows, shard.index)
        rows = Table(rows.name, *rows.values(), numbers, columns=(*rows.columns, SHARD))
    return table_messages("centrality", rows, ("node",))


def _with_unique_components(table: Table, shard: Shard) -> Table:
    if not (shard.is_part and table.name in ("component_events", "centrality")):
        return table
    columns = (
        shard.unique(values) if name in ("component", "other") else values
        for name, values in table.items()
    )
    return Table(table.name, *columns, columns=table.columns)
