"""The kernels of the reorder buffer, which decide when a ping is final.

A ping that is its device's newest joins a queue in order of arrival. When it has waited for
`lateness` it *seals* its device up to its time: it is final, and so are the device's *stragglers*
before it. A straggler is a ping that came out of order, or one that follows a gap. The latter may
be a glitch of the device's clock, or be followed by an upload, and no segment ends at it anyway.
"""

import math
from typing import NamedTuple

import numpy as np

from tidewalk.core.intrinsics import prefetch, unsigned
from tidewalk.core.jit import kernel
from tidewalk.space.compiled import (
    Array,
    Record,
    inner_kernel,
    least,
    most,
)
from tidewalk.space.records import layout
from tidewalk.space.tracks.pings import LOOK_AHEAD
from tidewalk.space.tracks.votes import BEHIND, EARLY, IN_TIME, PROTECTED, Ticks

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
    label="u4",
    previous_label="u4",
)
NEW_DEVICE = (-math.inf, 0.0, 0.0, -math.inf, 0.0, 0.0, -math.inf, 0.0, 0, 0)

# When a ping of the queue came: in stream time, and in the real time for which input was awaited.
ARRIVAL = layout(stream="f8", real="f8")

# The queue runs from `head` to `tail`, and has no ping before the time `earliest`.
COUNTERS = layout(
    lateness="f8", real="f8", earliest="f8", head="i8", tail="i8", stragglers="i8", repeats="i8"
)

OUT_OF_ORDER = 4  # a verdict beside the clock's: the device is sealed past the ping's time
BEHIND_AND_OUT_OF_ORDER = 5

_ROUNDING = 1e-6


class Rules(NamedTuple):
    max_gap: float
    most_lateness: float  # up to which `lateness` may grow; 0 if it is set
    in_sequence: bool
    in_doubt: bool


class Pools(NamedTuple):
    devices: Array
    sealed: Array  # by slot, the time up to which the device is sealed
    queue: Array
    arrivals: Array  # row for row with `queue`
    stragglers: Array


@kernel
def add_pings(all_counters: Array, pools: Pools, rules: Rules, pings: Array, ticks: Ticks) -> float:
    counters, latest = all_counters[0], -np.inf
    began = ticks.stamps[0] if len(pings) else 0.0
    for row in range(len(pings)):
        prefetch(pools.devices, pings[unsigned(min(row + LOOK_AHEAD, len(pings) - 1))]["slot"])
        if ticks.verdicts[row] == BEHIND:
            if pings[row]["time"] <= pools.sealed[pings[row]["slot"]]:
                ticks.verdicts[row] = BEHIND_AND_OUT_OF_ORDER
            continue
        ping, stream = pings[row], ticks.stamps[row]
        device, time = pools.devices[np.uint32(ping["slot"])], ping["time"]
        if ticks.verdicts[row] == EARLY:
            if time > device["newest"]:
                continue
            ticks.verdicts[row] = IN_TIME if rules.most_lateness else PROTECTED
        latest = most(time, latest)
        if time <= device["time"] and _repeats(device, ping):
            counters["repeats"] += 1
        elif time > device["newest"]:
            _add_newest(counters, pools, rules, ping, stream)
        else:
            late = time <= pools.sealed[ping["slot"]] and ticks.verdicts[row] != PROTECTED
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
def _add_newest(counters: Record, pools: Pools, rules: Rules, ping: Record, stream: float) -> None:
    device, time = pools.devices[np.uint32(ping["slot"])], ping["time"]
    follows_on = time - device["newest"] <= rules.max_gap
    if follows_on or 0 < abs(time - device["time"]) <= rules.max_gap:
        pools.queue[unsigned(counters["tail"])] = ping
        arrival = pools.arrivals[unsigned(counters["tail"])]
        arrival["stream"], arrival["real"] = stream, counters["real"]
        counters["tail"] += 1
        counters["earliest"] = least(time, counters["earliest"])
        device["newest"], device["heard"] = time, stream
    else:
        _add_straggler(counters, pools, ping)
    device["previous_time"] = device["time"]
    device["previous_first"], device["previous_second"] = device["first"], device["second"]
    device["time"], device["first"], device["second"] = time, ping["first"], ping["second"]
    device["previous_label"], device["label"] = device["label"], ping["label"]


@inner_kernel
def _add_straggler(counters: Record, pools: Pools, ping: Record) -> None:
    pools.stragglers[counters["stragglers"]] = ping
    counters["stragglers"] += 1


@inner_kernel
def _learn(counters: Record, rules: Rules, disorder: float) -> None:
    """Wait twice as long as the disorder shown, unless no allowed wait could have been enough."""
    if disorder <= 2 * rules.most_lateness:
        counters["lateness"] = max(counters["lateness"], min(2 * disorder, rules.most_lateness))


@inner_kernel
def _seal(counters: Record, pools: Pools, stream: float, real: float) -> None:
    """Pass over the pings at the head of the queue that have waited long enough."""
    wait, head, tail = counters["lateness"] - _ROUNDING, counters["head"], counters["tail"]
    while head < tail:
        arrival, ping = pools.arrivals[unsigned(head)], pools.queue[unsigned(head)]
        if stream - arrival["stream"] < wait and real - arrival["real"] < wait:
            break
        pools.sealed[np.uint32(ping["slot"])] = ping["time"]
        head += 1
    counters["head"] = head


@kernel
def seal_waited(all_counters: Array, pools: Pools, stream: float, open_since: float) -> None:
    real = all_counters[0]["real"] if open_since == np.inf else -np.inf
    _seal(all_counters[0], pools, min(stream, open_since - 2 * _ROUNDING), real)


@kernel
def take_final(all_counters: Array, pools: Pools, watermark: float) -> tuple[int, int, int]:
    """Move what is sealed or lies before the watermark out of the queue and the stragglers.

    Returns the queue's new head, before which its part is, and the range of the stragglers' part.
    """
    counters = all_counters[0]
    if counters["earliest"] < watermark:
        _pass_watermark(counters, pools, watermark)
    kept, count = 0, counters["stragglers"]
    for row in range(count):
        ping = pools.stragglers[row]
        if ping["time"] >= watermark and ping["time"] > pools.sealed[np.uint32(ping["slot"])]:
            _swap(pools.stragglers, kept, row)
            kept += 1
    counters["stragglers"] = kept
    return counters["head"], kept, count


@inner_kernel
def _pass_watermark(counters: Record, pools: Pools, watermark: float) -> None:
    """Move the pings before the watermark ahead of the queue's head. The rest keep their order."""
    head, counters["earliest"] = counters["tail"], np.inf
    for row in range(counters["tail"] - 1, counters["head"] - 1, -1):
        if pools.queue[row]["time"] >= watermark:
            counters["earliest"] = min(counters["earliest"], pools.queue[row]["time"])
            head -= 1
            _swap(pools.queue, head, row)
            pools.arrivals[head] = pools.arrivals[row]
        else:
            # Or the cause of a later rejection would depend on whether it had waited long enough.
            slot = np.uint32(pools.queue[row]["slot"])
            pools.sealed[slot] = most(pools.queue[row]["time"], pools.sealed[slot])
    counters["head"] = head


@inner_kernel
def _swap(pings: Array, one: int, other: int) -> None:
    if one != other:
        a, b = pings[one], pings[other]
        a["time"], b["time"], a["slot"], b["slot"] = b["time"], a["time"], b["slot"], a["slot"]
        a["first"], b["first"] = b["first"], a["first"]
        a["second"], b["second"] = b["second"], a["second"]
        a["label"], b["label"] = b["label"], a["label"]
