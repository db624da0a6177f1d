"""Finds who could have been reached from a node, along contacts in time order."""

import math
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from tidewalk.core.durations import Duration
from tidewalk.core.options import checked_options
from tidewalk.input_rules.ids import restored_ids
from tidewalk.input_rules.times import to_instant, to_intervals
from tidewalk.space.compiled import Array
from tidewalk.space.contact_list import ContactColumns
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.spreading import Spread
from tidewalk.space.window import Window, WindowedTable


class TraceOptions(BaseModel):
    """What it takes for something to pass from one node to another."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    min_exposure: Duration = Field(
        0.0,
        ge=0,
        description="Seconds that a node must spend with one carrier to be reached. They add up "
        "over the pair's contacts.",
    )
    delay: Duration = Field(
        0.0,
        ge=0,
        description="Seconds after which a node that was reached becomes a carrier. The source "
        "is one from the start.",
    )
    max_hops: int | None = Field(None, ge=1, description="The most hops that a chain may have.")


def reachable(contacts: Any, node: Any, since: Any = None, **options: Any) -> WindowedTable:
    """The earliest time at which each other node could have caught what `node` had from `since`.

    `contacts` is a table or frame with the columns a, b, start and end, and `options` are the
    fields of `TraceOptions`. Raises KeyError for an unknown node.
    """
    tracer = Tracer(node, since, checked_options(TraceOptions, options))
    tracer.push(contacts)
    return tracer.finish()


class Tracer:
    """`reachable` for a list that comes in batches, and need not fit in memory."""

    def __init__(self, node: Any, since: Any, options: TraceOptions) -> None:
        self._node, self._options = node, options
        self._since = -math.inf if since is None else to_instant(since, "since")
        self._ids = ObjectIds()
        self._spread: Spread | None = None  # until the node has been seen
        self._open = ContactColumns(*np.zeros((2, 0), np.int32), *np.zeros((2, 0)))
        self._crossed, self._first, self._last = self._since, math.inf, -math.inf

    def push(self, contacts: Any) -> None:
        """Take the next batch, in which no contact may start before one of an earlier batch."""
        a, b = (self._ids.admit(restored_ids(contacts[name])) for name in ("a", "b"))
        new = ContactColumns(a, b, *to_intervals(contacts["start"], contacts["end"], len(a)))
        new = new.where(new.start < new.end)  # and so neither time is blank
        if len(new.a):
            self._advance(new.start.min())
            self._first = float(new.start.min(initial=self._first))
            self._last = float(new.end.max(initial=self._last))
            self._open = ContactColumns(*map(np.concatenate, zip(self._open, new, strict=True)))

    def finish(self) -> WindowedTable:
        self._ids.slot(self._node)
        self._advance(math.inf)
        assert self._spread
        window = Window(max(self._first, self._since), self._last, self._last, truncated=False)
        return _table(self._spread, self._ids, window)

    def _advance(self, time: float) -> None:
        if not self._spread and (source := int(self._ids.find([self._node])[0])) >= 0:
            self._spread = Spread(source, self._since, **dict(self._options))
        if self._spread and time > self._crossed:
            _cross(self._spread, self._ids, self._open, self._crossed, time)
        self._crossed = max(self._crossed, time)
        self._open = self._open.where(self._open.end > self._crossed)


def trace(
    ids: ObjectIds, contacts: ContactColumns, source: int, window: Window, options: TraceOptions
) -> WindowedTable:
    """`reachable` for all of a window's contacts, whose nodes are slots of `ids`."""
    spread = Spread(source, window.since, **dict(options))
    _cross(spread, ids, contacts, window.since, math.inf)
    return _table(spread, ids, window)


def _cross(
    spread: Spread, ids: ObjectIds, contacts: ContactColumns, since: float, until: float
) -> None:
    start, end = np.maximum(contacts.start, since), np.minimum(contacts.end, until)
    spread.cross(*contacts._replace(start=start, end=end).where(start < end), _ranks(ids))


def _ranks(ids: ObjectIds) -> Array:
    slots, ranks = ids.in_id_order(ids.taken_slots()), np.zeros(ids.slot_count, np.int64)
    ranks[slots] = np.arange(len(slots))
    return ranks


def _table(spread: Spread, ids: ObjectIds, window: Window) -> WindowedTable:
    earliest = np.sort(np.unique(spread.arrivals.node, return_index=True)[1])[1:]
    time, hops, node, via = (column[earliest] for column in spread.arrivals)
    direct_seconds = spread.direct_seconds[node].round(6)
    columns = ids.names(node), time, ids.names(via), hops, direct_seconds
    return WindowedTable("reachable", *columns, window=window)
