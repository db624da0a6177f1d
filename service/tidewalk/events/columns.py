"""Turns validated events into the columns that the engines take."""

from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.events.decode import Decoded, attribute_key
from tidewalk.events.inputs import NodeEvent
from tidewalk.graph.changes import Changes, ops_by_name
from tidewalk.graph.inputs import with_deletions
from tidewalk.input_rules.edges import DEFAULT_OP
from tidewalk.input_rules.times import epoch_seconds


def ids(events: list[Any], name: str) -> list[str]:
    return list(map(str, map(itemgetter(name), events)))


def numbers(events: list[Any], name: str) -> NDArray[np.float64]:
    return np.fromiter(map(itemgetter(name), events), np.float64, len(events))


def attribute(events: list[Any], name: str) -> NDArray[Any]:
    return np.fromiter(map(itemgetter(attribute_key(name)), events), object, len(events))


def times(events: list[Any], name: str) -> NDArray[np.float64]:
    return epoch_seconds(numbers(events, name))


def changes(decoded: Decoded, default_op: str = DEFAULT_OP) -> Changes:
    sources: list[str] = []
    targets: list[str] = []
    for start, stop, kind in decoded.spans():
        run = decoded.events[start:stop]
        sources += ids(run, "node" if kind is NodeEvent else "source")
        targets += ids(run, "node" if kind is NodeEvent else "target")
    known = ops_by_name(default_op)
    codes = bytearray([known[event.get("op")] for event in decoded.events])
    ops = np.frombuffer(codes, np.uint8)
    weights = np.array([event.get("weight", np.nan) for event in decoded.events], np.float64)
    flags = [event.get("deleted") for event in decoded.events]
    return with_deletions(Changes(ops, sources, targets, weights), flags, default_op)


def optional_times(events: list[Any]) -> NDArray[np.float64]:
    """Return each event's time in epoch seconds, or NaN if it has none."""
    given = np.array([event.get("time") for event in events], np.float64)
    return np.where(np.isnan(given), given, epoch_seconds(np.nan_to_num(given)))
