"""Holds each ping until earlier pings of its own device can no longer come.

A ping that is its device's newest joins a queue in order of arrival. When it has waited for
`lateness` it *seals* its device up to its time: it is final, and so are the device's *stragglers*
before it. A straggler is a ping that came out of order, or one that follows a gap. The latter may
be a glitch of the device's clock, or be followed by an upload, and no segment ends at it anyway.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.core.restoring import StateReader
from tidewalk.input_rules.positions import axis_limits
from tidewalk.space.compiled import Array, Record, inner_kernel
from tidewalk.space.options import FIRST_LATENESS, SpaceOptions
from tidewalk.space.records import MAX_COUNT, MAX_TIME, TimeQueue, copied, layout
from tidewalk.space.sorting import in_time_order, is_sorted
from tidewalk.space.tracks.motion import PING
from tidewalk.space.tracks.voting import BEHIND, EARLY, IN_TIME, PROTECTED, Ticks

# A device's latest two pings, which need not be final. `newest` is the time of its last ping in
# the queue, which came at the stream time `heard`.
DEVICE = layout(
    time="f8",
    first="f8",
    second="f8",
    previous_time="f8",
    previous_first="f8",
    previous_second="f8",
    newest="f8",
    heard="f8",
    sealed="f8",
    label="u4",
    previous_label="u4",
)
NEW_DEVICE = (-math.inf, 0.0, 0.0, -math.inf, 0.0, 0.0, -math.inf, 0.0, -math.inf, 0, 0)

# When a ping of the queue came: in stream time, and in the real time for which input was awaited.
ARRIVAL = layout(stream="f8", real="f8")

# The queue runs from `head` to `tail`, and has no ping before the time `earliest`.
COUNTERS = layout(
    lateness="f8", real="f8", earliest="f8", head="i8", tail="i8", stragglers="i8", repeats="i8"
)

OUT_OF_ORDER = 4  # a verdict beside the clock's: the device is sealed past the ping's time
BEHIND_AND_OUT_OF_ORDER = 5

_STORED_COUNTERS = ("lateness", "real", "repeats")
_ROUNDING = 1e-6


class _Rules(NamedTuple):
    max_gap: float
    most_lateness: float  # up to which `lateness` may grow; 0 if it is set
    in_sequence: bool
    in_doubt: bool


class _Pools(NamedTuple):
    devices: Array
    queue: Array
    arrivals: Array  # row for row with `queue`
    stragglers: Array


class ReorderBuffer:
    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._counters = np.zeros(1, COUNTERS)
        self._counters["earliest"] = -math.inf
        self._set_lateness(FIRST_LATENESS)
        self._pools = _Pools(*(np.zeros(0, each) for each in (DEVICE, PING, ARRIVAL, PING)))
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
            self._pools = self._pools._replace(devices=devices)

    def wait(self, seconds: float) -> None:
        """Count real time in which the input was read to its end."""
        self._counters["real"] += seconds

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
        rules = _Rules(gap, most, in_sequence, in_doubt)
        return _add(self._counters, self._pools, rules, pings, ticks)

    def seal(self, stream_time: float, open_since: float) -> None:
        """Pass over the pings that have waited long enough, and came before `open_since`."""
        _seal_waited(self._counters, self._pools, stream_time, open_since)

    def _reserve(self, count: int) -> None:
        pools, tail = self._pools, self._counter("tail")
        queue, arrivals = pools.queue, pools.arrivals
        if tail + count > len(queue):
            room = 3 * (tail - self._taken + count)
            queue, arrivals = (_moved_up(each, self._taken, tail, room) for each in pools[1:3])
            self._counters["head"] -= self._taken
            self._counters["tail"] -= self._taken
            self._taken = 0
        stragglers = grown(pools.stragglers, self._counter("stragglers") + count)
        self._pools = _Pools(pools.devices, queue, arrivals, stragglers)

    def take_final(self, protected_from: float, watermark: float) -> Array:
        """The pings that have become final, in time order. They are valid until the next `add`."""
        first, pools = self._taken, self._pools
        self._taken, kept, count = _take_final(self._counters, pools, watermark)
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
        devices["newest"] = devices["sealed"] = last_final

    def latest(self, slot_count: int) -> Array:
        """A view of each device's latest two pings, by slot."""
        return self._pools.devices[:slot_count]

    def everything(self) -> Array:
        """A copy of all the pings that wait."""
        return copied(*self._waiting(), self._protected.everything())

    def forget(self, slots: Array) -> None:
        self._pools.devices[slots] = NEW_DEVICE

    def _waiting(self) -> tuple[Array, Array]:
        queue = self._pools.queue[self._taken : self._counter("tail")]
        return queue, self._pools.stragglers[: self._counter("stragglers")]

    def state(self, slot_count: int) -> dict[str, Array]:
        queue, stragglers = self._waiting()
        return {
            "tracks.reorder.devices": copied(self.latest(slot_count)),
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
        devices = stored.array("tracks.reorder.devices", DEVICE, (slot_count,))
        for field in ("time", "previous_time", "newest", "heard", "sealed"):
            stored.check_range(devices[field], -math.inf, MAX_TIME, f"a device's {field}")
        for prefix in ("", "previous_"):
            _check_positions(stored, devices, prefix, geographic)
        queue, stragglers, protected = (
            read_pings(stored, f"tracks.reorder.{name}", slot_count, geographic, watermark)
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
        self._pools = _Pools(devices, queue, arrivals, stragglers)
        self._protected.add(protected)


def read_pings(
    stored: StateReader, key: str, slot_count: int, geographic: bool, watermark: float
) -> Array:
    pings = stored.array(key, PING)
    stored.check_range(pings["slot"], 0, slot_count - 1, "the slot of a waiting ping")
    earliest = max(watermark, -MAX_TIME)
    stored.check_range(pings["time"], earliest, MAX_TIME, "the time of a waiting ping")
    _check_positions(stored, pings, "", geographic)
    return pings


def _check_positions(stored: StateReader, records: Array, prefix: str, geographic: bool) -> None:
    for axis, limit in zip(("first", "second"), axis_limits(geographic), strict=True):
        stored.check_range(records[prefix + axis], -limit, limit, "the position of a ping")


def _moved_up(records: Array, first: int, last: int, room: int) -> Array:
    """The same array or one of a better length, with these rows at its start."""
    target = records if room <= len(records) <= 4 * room + 4096 else np.empty(room, records.dtype)
    target[: last - first].view(np.uint8)[:] = records[first:last].view(np.uint8)
    return target


@kernel
def _add(all_counters: Array, pools: _Pools, rules: _Rules, pings: Array, ticks: Ticks) -> float:
    counters, latest = all_counters[0], -np.inf
    began = ticks.stamps[0] if len(pings) else 0.0
    for row in range(len(pings)):
        if ticks.verdicts[row] == BEHIND:
            if pings[row]["time"] <= pools.devices[pings[row]["slot"]]["sealed"]:
                ticks.verdicts[row] = BEHIND_AND_OUT_OF_ORDER
            continue
        ping, stream = pings[row], ticks.stamps[row]
        device, time = pools.devices[ping["slot"]], ping["time"]
        if ticks.verdicts[row] == EARLY:
            if time > device["newest"]:
                continue
            ticks.verdicts[row] = IN_TIME if rules.most_lateness else PROTECTED
        latest = max(latest, time)
        if time <= device["time"] and _repeats(device, ping):
            counters["repeats"] += 1
        elif time > device["newest"]:
            _add_newest(counters, pools, rules, ping, stream)
        else:
            late = time <= device["sealed"] and ticks.verdicts[row] != PROTECTED
            waited = stream - device["heard"]
            needed = waited + device["newest"] - time  # at most
            certain = rules.in_sequence or (device["heard"] < began and not rules.in_doubt)
            if late or (certain and ticks.verdicts[row] != PROTECTED):
                # An upload in the wrong order spans much time, and yet has hardly waited.
                _learn(counters, rules, needed if late else min(needed, 4 * waited))
            if late:
                ticks.verdicts[row], ticks.stamps[row] = OUT_OF_ORDER, needed
            else:
                _add_straggler(counters, pools, ping)
        if rules.in_sequence:
            _seal(counters, pools, stream, -np.inf)
    return latest


@inner_kernel
def _repeats(device: Record, ping: Record) -> bool:
    """Whether a ping has the time of one of its device's last two, and so would not count."""
    place = (ping["first"], ping["second"])
    if ping["time"] == device["previous_time"]:
        rival, label = (
            (device["previous_first"], device["previous_second"]),
            device["previous_label"],
        )
    elif ping["time"] == device["time"]:
        rival, label = (device["first"], device["second"]), device["label"]
    else:
        return False
    return bool(place > rival or (place == rival and ping["label"] == label))


@inner_kernel
def _add_newest(
    counters: Record, pools: _Pools, rules: _Rules, ping: Record, stream: float
) -> None:
    device, time = pools.devices[ping["slot"]], ping["time"]
    follows_on = time - device["newest"] <= rules.max_gap
    if follows_on or 0 < abs(time - device["time"]) <= rules.max_gap:
        pools.queue[counters["tail"]] = ping
        arrival = pools.arrivals[counters["tail"]]
        arrival["stream"], arrival["real"] = stream, counters["real"]
        counters["tail"] += 1
        counters["earliest"] = min(counters["earliest"], time)
        device["newest"], device["heard"] = time, stream
    else:
        _add_straggler(counters, pools, ping)
    device["previous_time"] = device["time"]
    device["previous_first"], device["previous_second"] = device["first"], device["second"]
    device["time"], device["first"], device["second"] = time, ping["first"], ping["second"]
    device["previous_label"], device["label"] = device["label"], ping["label"]


@inner_kernel
def _add_straggler(counters: Record, pools: _Pools, ping: Record) -> None:
    pools.stragglers[counters["stragglers"]] = ping
    counters["stragglers"] += 1


@inner_kernel
def _learn(counters: Record, rules: _Rules, disorder: float) -> None:
    """Wait twice as long as the disorder shown, unless no allowed wait could have been enough."""
    if disorder <= 2 * rules.most_lateness:
        counters["lateness"] = max(counters["lateness"], min(2 * disorder, rules.most_lateness))


@inner_kernel
def _seal(counters: Record, pools: _Pools, stream: float, real: float) -> None:
    """Pass over the pings at the head of the queue that have waited long enough."""
    wait = counters["lateness"] - _ROUNDING
    while counters["head"] < counters["tail"]:
        arrival, ping = pools.arrivals[counters["head"]], pools.queue[counters["head"]]
        if stream - arrival["stream"] < wait and real - arrival["real"] < wait:
            return
        pools.devices[ping["slot"]]["sealed"] = ping["time"]
        counters["head"] += 1


@kernel
def _seal_waited(all_counters: Array, pools: _Pools, stream: float, open_since: float) -> None:
    real = all_counters[0]["real"] if open_since == np.inf else -np.inf
    _seal(all_counters[0], pools, min(stream, open_since - 2 * _ROUNDING), real)


@kernel
def _take_final(all_counters: Array, pools: _Pools, watermark: float) -> tuple[int, int, int]:
    """Move what is sealed or lies before the watermark out of the queue and the stragglers.

    Returns the queue's new head, before which its part is, and the range of the stragglers' part.
    """
    counters = all_counters[0]
    if counters["earliest"] < watermark:
        _pass_watermark(counters, pools, watermark)
    kept, count = 0, counters["stragglers"]
    for row in range(count):
        ping = pools.stragglers[row]
        if ping["time"] >= watermark and ping["time"] > pools.devices[ping["slot"]]["sealed"]:
            _swap(pools.stragglers, kept, row)
            kept += 1
    counters["stragglers"] = kept
    return counters["head"], kept, count


@inner_kernel
def _pass_watermark(counters: Record, pools: _Pools, watermark: float) -> None:
    """Move the pings before the watermark ahead of the queue's head. The rest keep their order."""
    head, counters["earliest"] = counters["tail"], np.inf
    for row in range(counters["tail"] - 1, counters["head"] - 1, -1):
        if pools.queue[row]["time"] >= watermark:
            counters["earliest"] = min(counters["earliest"], pools.queue[row]["time"])
            head -= 1
            _swap(pools.queue, head, row)
            pools.arrivals[head] = pools.arrivals[row]
    counters["head"] = head


@inner_kernel
def _swap(pings: Array, one: int, other: int) -> None:
    if one != other:
        a, b = pings[one], pings[other]
        a["time"], b["time"], a["slot"], b["slot"] = b["time"], a["time"], b["slot"], a["slot"]
        a["first"], b["first"] = b["first"], a["first"]
        a["second"], b["second"] = b["second"], a["second"]
        a["label"], b["label"] = b["label"], a["label"]
