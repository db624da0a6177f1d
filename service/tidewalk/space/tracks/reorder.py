"""Holds each ping until earlier pings of its own device can no longer come."""

import math
from typing import Any

import numpy as np

from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader, with_fields
from tidewalk.space.compiled import Array
from tidewalk.space.options import FIRST_LATENESS, SpaceOptions
from tidewalk.space.records import MAX_COUNT, MAX_TIME, TimeQueue, as_bytes, copied
from tidewalk.space.rules.matching import FAILS
from tidewalk.space.sorting import in_time_order, is_sorted
from tidewalk.space.tracks.pings import PING, Area, check_positions, rule_out, stored_pings
from tidewalk.space.tracks.sealing import (
    ARRIVAL,
    COUNTERS,
    DEVICE,
    NEW_DEVICE,
    Pools,
    Rules,
    add_pings,
    seal_waited,
    take_final,
)
from tidewalk.space.tracks.votes import Ticks

_STORED_DEVICE = np.dtype([*DEVICE.descr[:-2], ("sealed", "f8"), *DEVICE.descr[-2:]], align=True)
_STORED_COUNTERS = ("lateness", "real", "repeats")


class ReorderBuffer:
    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._counters = np.zeros(1, COUNTERS)
        self._counters["earliest"] = -math.inf
        self._set_lateness(FIRST_LATENESS)
        self._pools = Pools(*(np.zeros(0, each) for each in (DEVICE, float, PING, ARRIVAL, PING)))
        self._protected = TimeQueue(PING)  # sealed, but within a set `lateness` of the front
        self._taken = 0  # the rows of the queue before this have been handed on

    def _set_lateness(self, learnt: float) -> None:
        given, most = self._options.lateness, self._options.most_lateness
        # With no end to the wait, nothing is gained by queueing: only a watermark lets pings go.
        lateness = min(learnt, most) if given is None else 0.0 if given == math.inf else given
        self._counters["lateness"] = lateness

    @property
    def lateness(self) -> float:
        return math.inf if self._options.lateness == math.inf else float(self._counter("lateness"))

    @property
    def count(self) -> int:
        queued = self._counter("tail") - self._taken
        return int(queued + self._counter("stragglers") + self._protected.count)

    @property
    def repeats(self) -> int:
        return int(self._counter("repeats"))

    def _counter(self, name: str) -> Any:
        return self._counters[name].item()

    def make_room(self, slot_count: int) -> None:
        if slot_count > len(self._pools.devices):
            devices = grown(self._pools.devices, slot_count, NEW_DEVICE)
            sealed = grown(self._pools.sealed, slot_count, -math.inf)
            self._pools = self._pools._replace(devices=devices, sealed=sealed)

    def wait(self, seconds: float) -> None:
        """Count real time in which the input was read to its end."""
        self._counters["real"][0] += seconds

    def seconds_until_due(self) -> float:
        """How much longer a `wait` must be to make a ping final. A set `lateness` is for ever."""
        head = self._counter("head")
        if head == self._counter("tail") or self._options.lateness is not None:
            return math.inf
        return float(self._pools.arrivals["real"][head] + self.lateness - self._counter("real"))

    def add(self, pings: Array, ticks: Ticks, in_sequence: bool, in_doubt: bool) -> float:
        """Take the pings that are neither late nor EARLY, and return the latest time among them.

        Those that are OUT_OF_ORDER are marked so in `ticks`, and their stamp becomes the `lateness`
        that would have kept them. Unless they came `in_sequence`, none of these pings makes another
        one late. If their order is `in_doubt`, its faults may not be the devices' own, and only a
        ping that is late raises `lateness`.
        """
        self._reserve(len(pings))
        options = self._options
        gap = math.inf if options.lateness == math.inf else options.max_gap
        most = options.most_lateness if options.lateness is None else 0.0
        rules = Rules(gap, most, in_sequence, in_doubt)
        return add_pings(self._counters, self._pools, rules, pings, ticks)

    def seal(self, stream_time: float, open_since: float) -> None:
        """Pass over the pings that have waited long enough, and came before `open_since`."""
        seal_waited(self._counters, self._pools, stream_time, open_since)

    def _reserve(self, count: int) -> None:
        pools, tail = self._pools, self._counter("tail")
        if tail + count > len(pools.queue):
            kept = self._taken, tail, 3 * (tail - self._taken + count)
            queue, arrivals = _moved_up(pools.queue, *kept), _moved_up(pools.arrivals, *kept)
            self._pools = pools._replace(queue=queue, arrivals=arrivals)
            self._counters["head"][0] -= self._taken
            self._counters["tail"][0] -= self._taken
            self._taken = 0
        if (needed := self._counter("stragglers") + count) > len(pools.stragglers):
            self._pools = self._pools._replace(stragglers=grown(pools.stragglers, needed))

    def take_final(self, protected_from: float, watermark: float) -> Array:
        """The pings that have become final, in time order. They are valid until the next `add`."""
        first, pools = self._taken, self._pools
        self._taken, kept, count = take_final(self._counters, pools, watermark)
        final = pools.queue[first : self._taken]
        if count > kept:
            final = copied(final, pools.stragglers[kept:count])
        ordered = in_time_order(final)
        if protected_from == math.inf and not self._protected.count:
            return ordered
        self._protected.add(copied(ordered) if ordered is final else ordered)
        return self._protected.take_before(protected_from)

    def discard(self, last_final: Array) -> None:
        """Drop every ping that waits. Each device keeps only the time of its last final one."""
        self._protected, self._taken = TimeQueue(PING), 0
        self._counters["head"] = self._counters["tail"] = self._counters["stragglers"] = 0
        devices = self.latest(len(last_final))
        devices[:] = NEW_DEVICE
        devices["newest"] = self._pools.sealed[: len(devices)] = last_final

    def rule_out(self, area: Area) -> Array:
        """Make the waiting pings in an area fail, and return them."""
        protected, self._protected = self._protected.everything(), TimeQueue(PING)
        failed = copied(*(rule_out(pings, area) for pings in (*self._waiting(), protected)))
        self._protected.add(protected)
        devices = self._pools.devices
        is_latest = devices["time"][failed["slot"]] == failed["time"]
        devices["label"][failed["slot"][is_latest]] = FAILS
        return failed

    def latest(self, slot_count: int) -> Array:
        """A view of each device's latest two pings, by slot."""
        return self._pools.devices[:slot_count]

    def everything(self) -> Array:
        """A copy of all the pings that wait."""
        return copied(*self._waiting(), self._protected.everything())

    def forget(self, slots: Array) -> None:
        self._pools.devices[slots], self._pools.sealed[slots] = NEW_DEVICE, -math.inf

    def _waiting(self) -> tuple[Array, Array]:
        queue = self._pools.queue[self._taken : self._counter("tail")]
        return queue, self._pools.stragglers[: self._counter("stragglers")]

    def state(self, slot_count: int) -> dict[str, Array]:
        queue, stragglers = self._waiting()
        devices = with_fields(self.latest(slot_count), _STORED_DEVICE)
        devices["sealed"] = self._pools.sealed[:slot_count]
        return {
            "tracks.reorder.devices": devices,
            "tracks.reorder.queue": copied(queue),
            "tracks.reorder.arrivals": copied(
                self._pools.arrivals[self._taken : self._counter("tail")]
            ),
            "tracks.reorder.stragglers": copied(stragglers),
            "tracks.reorder.protected": self._protected.everything(),
            **{f"tracks.reorder.{name}": self._counters[name].copy() for name in _STORED_COUNTERS},
        }

    def restore(
        self, stored: StateReader, slot_count: int, geographic: bool, watermark: float
    ) -> None:
        devices = stored.array("tracks.reorder.devices", _STORED_DEVICE, (slot_count,))
        for field in ("time", "previous_time", "newest", "heard", "sealed"):
            stored.check_range(devices[field], -math.inf, MAX_TIME, f"a device's {field}")
        for prefix in ("", "previous_"):
            check_positions(stored, devices, prefix, geographic)
        queue, stragglers, protected = (
            stored_pings(stored, f"tracks.reorder.{name}", slot_count, geographic, watermark)
            for name in ("queue", "stragglers", "protected")
        )
        for pings in (queue, stragglers, protected):
            latest = np.maximum(devices["time"], devices["newest"])[pings["slot"]]
            stored.check(latest > -math.inf, "a waiting ping has no device")
        stored.check(is_sorted(protected["time"]), "the waiting pings are out of order")
        arrivals = stored.array("tracks.reorder.arrivals", ARRIVAL, (len(queue),))
        stored.check_finite(arrivals, "tracks.reorder.arrivals")
        for name in _STORED_COUNTERS:
            self._counters[name] = stored.scalar(f"tracks.reorder.{name}", COUNTERS[name])
            stored.check_range(self._counters[name], 0, MAX_COUNT, f"tracks.reorder.{name}")
        self._set_lateness(max(self._counter("lateness"), FIRST_LATENESS))
        self._counters["tail"], self._counters["stragglers"] = len(queue), len(stragglers)
        sealed = devices["sealed"].copy()
        self._pools = Pools(with_fields(devices, DEVICE), sealed, queue, arrivals, stragglers)
        self._protected.add(protected)


def _moved_up(records: Array, first: int, last: int, room: int) -> Array:
    """The same array or one of a better length, with these rows at its start."""
    target = records if room <= len(records) <= 4 * room + 4096 else np.empty(room, records.dtype)
    as_bytes(target[: last - first])[:] = as_bytes(records[first:last])
    return target
