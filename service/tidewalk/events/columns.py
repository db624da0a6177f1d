"""Turns validated events into the columns that the engines take."""

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.ids import RecurringIds
from tidewalk.events.decoded import Decoded
from tidewalk.events.inputs import NodeEvent
from tidewalk.graph.changes import Changes, ops_by_name
from tidewalk.graph.inputs import with_deletions
from tidewalk.input_rules.edges import DEFAULT_OP
from tidewalk.input_rules.times import epoch_seconds


def times(decoded: Decoded, name: str) -> NDArray[np.float64]:
    """Return a field in epoch seconds, with NaN where an event has none."""
    return epoch_seconds(decoded.numbers(name))


def changes(decoded: Decoded, default_op: str = DEFAULT_OP) -> Changes:
    ends = [decoded.objects("source"), decoded.objects("target")]
    if (about_node := decoded.are(NodeEvent)).any():
        ends = [np.where(about_node, decoded.objects("node"), end) for end in ends]
    known = ops_by_name(default_op)
    ops = np.full(len(decoded), known[None], np.uint8)
    if "op" in decoded.columns:
        ops[:] = bytearray(map(known.__getitem__, decoded.columns["op"].tolist()))
    flags = decoded.columns["deleted"].tolist() if "deleted" in decoded.columns else []
    rows = Changes(
        ops, ends[0].view(RecurringIds), ends[1].view(RecurringIds), decoded.numbers("weight")
    )
    return with_deletions(rows, flags, default_op)
