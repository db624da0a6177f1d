"""How the pings move the clock.

Two measures come from the pings. *Stream time* counts the seconds by which the stream has moved
on, whatever the devices' offsets; it says how long a ping has waited, and how long a device has
been silent. The *clock* is the median of the latest times of the devices that still vote. It is
found by a census, about once for each round of pings.
"""

import numpy as np

from tidewalk.core.intrinsics import prefetch, unsigned, widen
from tidewalk.core.jit import kernel
from tidewalk.input_rules.times import MAX_AHEAD
from tidewalk.space.compiled import (
    Array,
    Record,
    inner_kernel,
    least,
    most,
)
from tidewalk.space.tracks.pings import LOOK_AHEAD
from tidewalk.space.tracks.votes import (
    BEHIND,
    EARLY,
    IN_TIME,
    MAX_QUORUM,
    NO_LEADER,
    PROTECTED,
    Electorate,
    Rules,
    Ticks,
)

_DEVICES_PER_LEADER = 50
# A first ping says little about the time that has passed, so it counts for this share of max_gap.
# In a large fleet it counts for more, or a stream of nothing but new ids would fill the memory.
_NEWCOMER_SHARE, _LARGE_FLEET, _LARGE_FLEET_SHARE = 1 / 64, 1000, 1 / 8
SKEW = 5.0  # seconds by which a right clock may be ahead of the one that a message is written by
_STEP_PINGS, _STEP_SECONDS = 32_768, 5.0  # a large fleet's next census comes after either
_PEAK_SECONDS = 86_400.0


@kernel
def count_votes(
    readings: Array, all_: Electorate, rules: Rules, pings: Array, ticks: Ticks
) -> None:
    reading = readings[0]
    if len(pings):
        _note_written(reading, rules)
    _set_horizon(reading, rules)
    began, front, latest = reading["stream"], reading["front"], -np.inf
    row = 0
    while row < len(pings):
        _fetch_vote(all_.votes, pings, row)
        time, front = pings[unsigned(row)]["time"], front if rules.together else reading["front"]
        protected = rules.protection >= 0 and time >= front - rules.protection
        verdict = PROTECTED if protected else IN_TIME
        verdict = (
            EARLY if not rules.together and _is_early(reading, rules, time, verdict) else verdict
        )
        verdict = ticks.verdicts[row] = BEHIND if time < reading["watermark"] else verdict
        lag, latest = reading["time"] - time, most(time, latest)
        _vote(reading, all_, rules, widen(np.uint32(pings[row]["slot"])), time, verdict == EARLY)
        reading["pings"] += 1
        if (row == len(pings) - 1 or not rules.together) and _census_is_due(reading, rules):
            _census(reading, all_, rules, began if rules.together else reading["stream"])
        ticks.stamps[row] = lag if verdict == BEHIND else reading["stream"]
        row += 1
        if row < len(pings) and pings[unsigned(row)]["time"] <= time and rules.protection < 0:
            row, last = _count_followers(reading, all_, rules, pings, ticks, row)
            latest = most(last, latest)
    if rules.merged:
        # Old pings that are left once a partition has run out may be a minority's fast clocks.
        old = rules.dry and reading["median"] < rules.written - rules.max_delay - rules.max_gap
        reached = reading["backed"] if old else reading["median"]
        _move_clock(reading, rules, min(reached, rules.floor))
    for row in range(len(pings) if rules.together and latest > reading["horizon"] else 0):
        if _is_early(reading, rules, pings[row]["time"], ticks.verdicts[row]):
            ticks.verdicts[row] = EARLY


@inner_kernel
def _fetch_vote(votes: Array, pings: Array, row: int) -> None:
    prefetch(votes, pings[unsigned(min(row + LOOK_AHEAD, len(pings) - 1))]["slot"])


@inner_kernel
def _count_followers(
    reading: Record, all_: Electorate, rules: Rules, pings: Array, ticks: Ticks, first: int
) -> tuple[int, float]:
    """A short way for the pings that are in time, bridge a gap, and move nothing but their vote.

    It stops where a census may be due, and returns the first row that it has not counted, and a
    time that none of the others is after.
    """
    front = all_.leaders[min(_quorum(rules, reading["voters"]), reading["voters"]) - 1]["time"]
    earliest, latest = reading["watermark"], min(front, reading["horizon"])
    stream, median, stop, room = reading["stream"], reading["median"], len(pings) - 1, len(pings)
    if not rules.together:
        stop = min(stop, first + reading["counted"] - reading["pings"] - 1)
        room = reading["voters"] // 2 - reading["crossed"]
    row, crossed = first, 0
    while row < stop and crossed < room:
        _fetch_vote(all_.votes, pings, row)
        ping = pings[unsigned(row)]
        time, vote = ping["time"], all_.votes[np.uint32(ping["slot"])]
        goes_on = 0 < time - vote["time"] <= rules.max_gap and vote["voting"] == 2
        if not (goes_on and earliest <= time <= latest and vote["heard"] != stream):
            break
        crossed += (vote["time"] <= median) & (median < time)
        vote["time"], vote["heard"], vote["alone"] = time, stream, 0.0
        ticks.verdicts[unsigned(row)], ticks.stamps[unsigned(row)] = IN_TIME, stream
        row += 1
    reading["crossed"] += crossed
    reading["carried"] += crossed
    reading["pings"] += row - first
    return row, latest


@inner_kernel
def _census_is_due(reading: Record, rules: Rules) -> bool:
    """Once a round. A large fleet at a high rate takes longer steps, which are swept faster."""
    pings, counted = reading["pings"], reading["counted"]
    if not (rules.together or pings >= counted or 2 * reading["crossed"] > reading["voters"]):
        return False
    recent = reading["stream"] - reading["counted_at"] < min(rules.max_delay / 8, _STEP_SECONDS)
    return not (
        counted > _LARGE_FLEET and pings < _STEP_PINGS and recent and reading["front_moved"]
    )


@inner_kernel
def _note_written(reading: Record, rules: Rules) -> None:
    """When a live stream comes back from an outage, every device gets max_delay to upload."""
    silence, reach = rules.written - reading["written"], rules.max_delay + rules.max_gap
    was_live = reading["median"] >= reading["written"] - reach
    reading["written"] = max(reading["written"], rules.written)
    if 2 * reading["voters"] < reading["peak"]:
        passed = min(max(silence, 0.0), rules.max_gap)
        reading["backed"] = min(reading["backed"] + passed, reading["median"])
    if rules.max_delay < silence < np.inf and was_live:
        _move_watermark(reading, rules)
        reading["frozen_until"] = rules.written + rules.max_delay


@inner_kernel
def _set_horizon(reading: Record, rules: Rules) -> None:
    horizon = reading["median"] + rules.margin
    if reading["median"] <= rules.written + SKEW:
        horizon = min(horizon, rules.written + SKEW)
    unknown = reading["median"] == -np.inf or rules.protection == np.inf
    reading["horizon"] = np.inf if unknown else horizon


@inner_kernel
def _is_early(reading: Record, rules: Rules, time: float, verdict: int) -> bool:
    """A ping with the wall clock's time is never early, however far behind the others are."""
    usual = verdict == (PROTECTED if rules.protection >= 0 else IN_TIME)
    current = -SKEW <= rules.written - time <= rules.max_delay
    return bool(time > reading["horizon"] and usual and not current)


@inner_kernel
def _vote(
    reading: Record, all_: Electorate, rules: Rules, slot: int, time: float, early: bool
) -> None:
    """Note a device's time, and let the stream move on if the device shows that it has."""
    vote = all_.votes[unsigned(slot)]
    step = time - vote["time"]
    if -rules.max_delay <= step <= 0:
        return
    crosses = (vote["time"] <= reading["median"]) & (reading["median"] < time)
    reading["crossed"] += crosses
    if 0 < step <= rules.max_gap:
        reading["carried"] += crosses
    elif step < 0:  # its clock has been set back
        vote["lead"] = step = 0.0
    else:
        share = _LARGE_FLEET_SHARE if reading["voters"] > _LARGE_FLEET else _NEWCOMER_SHARE
        step = rules.max_gap * (share if step == np.inf else 1.0)
    if not vote["voting"]:
        all_.voters[reading["voters"]] = slot
        reading["voters"] += 1
    vote["voting"] = 1 + (vote["time"] > -np.inf)
    if not early:
        _follow_front(reading, all_.leaders, rules, slot, min(time, rules.written), step)
    vote["alone"] = vote["alone"] + step if vote["heard"] == reading["stream"] else 0.0
    # An upload is no longer than this, so a device that goes on for longer is the last one left.
    if vote["alone"] > rules.max_delay + rules.max_gap:
        reading["stream"] += vote["alone"]
        vote["alone"] = reading["counted"] = 0
    vote["time"], vote["heard"] = time, reading["stream"]


@inner_kernel
def _quorum(rules: Rules, voters: int) -> int:
    """Two devices show that time passes. A set `lateness` counts from what more have reached."""
    return min(max(voters // _DEVICES_PER_LEADER, 2), MAX_QUORUM) if rules.protection >= 0 else 2


@inner_kernel
def _follow_front(
    reading: Record, leaders: Array, rules: Rules, slot: int, time: float, step: float
) -> None:
    last = min(_quorum(rules, reading["voters"]), reading["voters"]) - 1
    front = leaders[last]["time"]
    if time <= front:
        return
    place = 0
    while place < last and leaders[place]["slot"] != slot:
        place += 1
    if time <= leaders[place]["time"]:
        return
    while place > 0 and leaders[place - 1]["time"] < time:
        leaders[place] = leaders[place - 1]
        place -= 1
    leaders[place]["time"], leaders[place]["slot"] = time, slot
    if leaders[last]["time"] > front:
        # A fast device makes the front jump, but no more time has passed than its own step.
        reading["stream"] += max(min(leaders[last]["time"] - front, step) - reading["advanced"], 0)
        reading["advanced"], reading["front_moved"] = 0.0, 1
        if last:
            reading["front"] = max(reading["front"], leaders[last]["time"])


@inner_kernel
def _census(reading: Record, all_: Electorate, rules: Rules, stream: float) -> None:
    """Drop the votes that have lapsed by the time `stream`, and move on to the others' median."""
    earliest, latest, known_lead = _drop_lapsed(reading, all_, rules, stream)
    count = reading["counted"] = reading["voters"]
    reading["counted_at"] = reading["stream"]
    # Those who come back first from a silence are ahead of the median too, but it stands still.
    under_way = reading["carried"] > 0 or reading["time"] == -np.inf
    reading["pings"] = reading["crossed"] = reading["carried"] = 0
    if not count:
        return
    if count >= reading["peak"] or stream - reading["peak_at"] > _PEAK_SECONDS:
        reading["peak"], reading["peak_at"] = count, stream
    # Once most have left, the fast clocks may be a majority of the rest.
    remnant = 2 * count <= reading["peak"]
    if corrected := remnant and known_lead > 0:
        for place in range(count):
            all_.scratch[place] -= all_.votes[all_.voters[place]]["lead"]
    unanimous = earliest == latest and not corrected
    median = latest if unanimous else _select(all_.scratch[:count], (count - 1) // 2)
    if rules.merged and 2 * count >= reading["peak"]:
        rank = max((2 * count - reading["peak"] - 1) // 2, 0)
        reading["backed"] = _select(all_.scratch[: (count + 1) // 2], rank)
    any_fast = known_lead > 0 or latest - median > rules.max_delay
    if any_fast and under_way and median != reading["median"] and not remnant:
        for slot in all_.voters[:count]:
            time = all_.votes[slot]["time"]
            fast = time - median > rules.max_delay and abs(time - rules.written) > rules.max_delay
            all_.votes[slot]["lead"] = time - median if fast else 0.0
    if not reading["front_moved"] and -np.inf < reading["median"] < min(median, rules.written):
        passed = min(median - reading["median"], rules.max_gap)
        reading["stream"] += passed
        reading["advanced"] += passed
    reading["median"], reading["front_moved"] = median, 0
    _set_horizon(reading, rules)
    if not rules.merged:
        _move_clock(reading, rules, median)


@inner_kernel
def _move_clock(reading: Record, rules: Rules, time: float) -> None:
    counting = reading["stream"] - reading["began"]
    if counting > rules.warm_up:
        # Until every device that may be late has been heard, the clock can still go back.
        floor = reading["time"] if counting > rules.max_delay + rules.max_gap else -np.inf
        reading["time"] = max(floor, min(time, rules.written))
        _move_watermark(reading, rules)


@inner_kernel
def _move_watermark(reading: Record, rules: Rules) -> None:
    counted = reading["stream"] - reading["began"] > rules.max_delay + rules.max_gap
    if counted and rules.protection < np.inf and rules.written >= reading["frozen_until"]:
        # Under a set `lateness` one device alone may be an hour fast, and make no other late.
        alone = rules.protection >= 0 and reading["front"] == -np.inf
        watermark = reading["time"] - rules.max_delay - MAX_AHEAD * alone
        reading["watermark"] = max(reading["watermark"], watermark)


@inner_kernel
def _drop_lapsed(
    reading: Record, all_: Electorate, rules: Rules, stream: float
) -> tuple[float, float, float]:
    """A silent device holds the clock for as long as it may still upload.

    One that has pinged only once, and is not at the clock's time, is not waited for. The times
    of the others go to `scratch`. Returns the earliest, the latest, and the greatest `lead`.
    """
    kept, earliest, latest, lead = 0, np.inf, -np.inf, 0.0
    for slot in all_.voters[: reading["voters"]]:
        vote = all_.votes[unsigned(slot)]
        time, silence = vote["time"], stream - vote["heard"]
        if silence > rules.max_gap:
            awaited = vote["voting"] > 1 or abs(time - reading["median"]) <= rules.max_gap
            if silence > rules.max_gap + rules.max_delay * awaited:
                vote["voting"] = 0
                continue
        earliest, latest, lead = least(time, earliest), most(time, latest), most(vote["lead"], lead)
        all_.voters[unsigned(kept)], all_.scratch[unsigned(kept)] = slot, time
        kept += 1
    reading["voters"] = kept
    quorum, place = _quorum(rules, kept), 0
    for rank in range(MAX_QUORUM):
        time, slot = all_.leaders[rank]["time"], all_.leaders[rank]["slot"]
        all_.leaders[rank]["time"], all_.leaders[rank]["slot"] = NO_LEADER
        if slot >= 0 and place < quorum:
            vote = all_.votes[slot]
            if vote["voting"] and vote["time"] >= time:
                all_.leaders[place]["time"], all_.leaders[place]["slot"] = time, slot
                place += 1
    return earliest, latest, lead


@inner_kernel
def _select(values: Array, rank: int) -> float:
    """The value of this rank, by Hoare's selection, which puts the lower ones before it."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, left, right = values[low + (high - low) * 5 // 13], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = (left if right < rank else low), (right if rank < left else high)
    return float(values[rank])
