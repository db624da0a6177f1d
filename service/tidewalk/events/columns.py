"""Turns validated events into the columns that the engines take."""

from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewalk.events.decode import Decoded
from tidewalk.events.inputs import EdgeEvent
from tidewalk.graph.changes import Changes, ops_by_name
from tidewalk.input_rules.edges import DEFAULT_OP
from tidewalk.input_rules.times import epoch_seconds


def ids(events: list[Any], name: str) -> list[str]:
    return list(map(str, map(itemgetter(name), events)))


def numbers(events: list[Any], name: str) -> NDArray[np.float64]:
    return np.fromiter(map(itemgetter(name), events), np.float64, len(events))


def times(events: list[Any], name: str) -> NDArray[np.float64]:
    return epoch_seconds(numbers(events, name))


def changes(decoded: Decoded, default_op: str = DEFAULT_OP) -> Changes:
    sources: list[str] = []
    targets: list[str] = []
    for start, stop, kind in decoded.spans():
        run = decoded.events[start:stop]
        sources += ids(run, "source" if kind is EdgeEvent else "node")
        targets += ids(run, "target" if kind is EdgeEvent else "node")
    known = ops_by_name(default_op)
    codes = bytearray([known[event.get("op")] for event in decoded.events])
    ops = np.frombuffer(codes, np.uint8)
    weights = np.array([event.get("weight", np.nan) for event in decoded.events], np.float64)
    return Changes(ops, sources, targets, weights)
