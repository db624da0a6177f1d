"""The formats of a space's stored state, and the migrations from each to the next.

A migration spells out its keys and fields, and takes nothing from the engine, which moves on.
"""

import numpy as np

from tidewalk.core.migrations import StateFormat
from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.space.compiled import Array
from tidewalk.space.geodesy import place_columns

# Format 1 named its arrays after classes. These need only a new key.
_RENAMED = {
    "roster.longest_id": "ids.longest",
    "roster.admitted": "ids.admitted",
    "pipeline.frontier": "tracks.frontier",
    "tracks.totals": "tracks.totals",
    "tracks.long_gaps": "tracks.long_gaps",
    "history": "contacts.history",
    "history.complete_from": "contacts.history_from",
    "turnover.looked_at": "eviction.last_look",
}


def _from_format_1(state: State) -> State:
    """Format 2 has explicit keys, one row for each slot, and nothing that can be derived."""
    stored, old, meta = StateReader(state), dict(state.arrays), dict(state.meta)
    slots = len(old["ids.numbers"] if "ids.numbers" in old else old["ids.ends"])
    _check_what_is_dropped(stored, slots)

    new = {key: old.pop(old_key) for old_key, key in _RENAMED.items()}
    new |= _tracks_and_segments(stored, old, slots)
    if len(pending := old.pop("unswept")):
        new["sweep.pending.1"] = pending
    new["contacts.open"] = _with_both_slots(old.pop("open_contacts"))
    new["sweep.tallies"] = old.pop("sweep.tallies")[:slots]
    new["sweep.members"] = old.pop("sweep.members")[:slots]
    new["sweep.neighbours"] = _pop_lists(stored, old, "sweep.neighbours")
    new["sweep.triangle_links"] = _pop_lists(stored, old, "triangles.links")
    new["sweep.components"] = _open_components(old.pop("sweep.groups"), old.pop("sweep.components"))
    new["sweep.last_component_id"] = old.pop("sweep.counts")["last_id"]
    new["centrality.published"] = np.pad(old.pop("turnover.published")[:slots], ((0, 0), (0, 3)))
    del old["roster.sort_keys"], old["pipeline.geographic"]

    meta["final_centrality"] = meta.pop("farewells")
    meta["losses"], meta["forgotten"] = {}, []
    return with_format_1_lateness(State(meta, old | new))


def with_format_1_lateness(state: State) -> State:
    """A `lateness` that was never given keeps the value that it had, as if it had grown to that."""
    lateness = np.array([max(5.0, state.meta["options"]["max_gap"] / 3)])
    return State(state.meta, state.arrays | {"tracks.reorder.lateness": lateness})


def _tracks_and_segments(
    stored: StateReader, old: dict[str, Array], slots: int
) -> dict[str, Array]:
    """Format 1 held all pings behind one watermark, and gave a held position no end."""
    options, hands = stored.state.meta["options"], old.pop("clock.hands")
    tracks, waiting, segments = (
        old.pop("tracks.tracks")[:slots],
        old.pop("waiting"),
        old.pop("segments"),
    )
    stored.check_range(old.pop("clock.leaders")["slot"], -1, slots - 1, "a leader's slot")
    stored.check_range(waiting["slot"], 0, slots - 1, "the slot of a waiting ping")
    watermark, seen, covered = hands["watermark"].item(), tracks["state"] > 0, tracks["time"].copy()
    stored.check(tracks["time"][seen] < watermark, "a final ping is not behind the watermark")
    if options["motion"] == "hold":
        stored.check((segments["kind"] == 2) & (segments["end"] == np.inf), "a hold has ended")
        covered[seen] = np.minimum(covered + options["max_gap"], watermark)[seen]
        covered[tracks["state"] == 3] = np.nextafter(watermark, -np.inf)
        segments = segments.copy()
        segments["start"], segments["end"] = np.nextafter(watermark, -np.inf), watermark
        segments["kind"] = 4 | 16  # held, and unfinished

    # Each device's latest ping is its last one that waits, or else its last final one.
    unlabelled = np.zeros(slots, np.uint32)
    geographic, never, zero = (
        stored.scalar("pipeline.geographic", bool),
        np.full(slots, -np.inf),
        np.zeros(slots),
    )
    places = place_columns(tracks["x"], tracks["y"], tracks["z"], geographic)
    first, second = (np.where(seen, axis, 0) for axis in (places[:2] if geographic else places[2:]))
    time = np.where(seen, tracks["time"], never)
    for column, field in ((time, "time"), (first, "first"), (second, "second")):
        column[waiting["slot"]] = waiting[field]
    previous = {"previous_time": never, "previous_first": zero, "previous_second": zero}
    previous |= {"previous_label": unlabelled, "label": unlabelled}
    waiting = _records(
        **{name: waiting[name] for name in ("time", "first", "second")},
        slot=waiting["slot"].astype(np.int32),
        label=np.zeros(len(waiting), np.uint32),
    )
    segments = _records(
        **{name: segments[name] for name in segments.dtype.names or () if name != "kind"},
        kind=segments["kind"].clip(0, 255).astype(np.uint8),
        label_low=np.zeros(len(segments), np.uint16),
        label_high=np.zeros(len(segments), np.uint8),
    )
    reading = {"time": hands["time"], "watermark": hands["watermark"]}
    reading |= {
        name: np.full(1, -np.inf)
        for name in ("front", "median", "backed", "horizon", "written", "frozen_until")
    }
    reading |= {
        name: np.zeros(1) for name in ("stream", "began", "advanced", "counted_at", "peak_at")
    }
    counts = ("peak", "voters", "counted", "pings", "crossed", "carried", "front_moved")
    reading |= {name: np.zeros(1, np.int64) for name in counts}
    return {
        "contacts.segments": segments,
        "tracks.latest": _records(
            **{name: tracks[name] for name in ("time", "x", "y", "z")},
            covered=covered,
            label=unlabelled,
            state=tracks["state"].clip(-1, 4).astype(np.int32),
            bridged=seen.astype(np.int32),
        ),
        "tracks.object_gaps": _records(
            since=tracks["time"], shortest=zero, count=zero.astype(np.int64)
        ),
        "tracks.clock.reading": _records(**reading),
        "tracks.clock.votes": _records(
            time=never, heard=zero, alone=zero, lead=zero, voting=zero.astype(np.int64)
        ),
        "tracks.clock.leaders": _records(time=np.full(16, -np.inf), slot=np.full(16, -1)),
        "tracks.watermarks": _records(time=zero[:0], due=zero[:0], flush=np.zeros(0, np.int64)),
        "tracks.reorder.devices": _records(
            time=time, first=first, second=second, **previous, newest=time, heard=zero, sealed=time
        ),
        "tracks.early": waiting[:0],
        "tracks.reorder.queue": waiting[:0],
        "tracks.reorder.arrivals": _records(stream=zero[:0], real=zero[:0]),
        "tracks.reorder.stragglers": waiting[:0],
        "tracks.reorder.protected": waiting,
        "tracks.reorder.real": np.zeros(1),
        "tracks.reorder.repeats": np.zeros(1, np.int64),
    }


def _with_both_slots(contacts: Array) -> Array:
    """Format 1 packed a contact's two slots into one number."""
    a, b = np.divmod(contacts["pair"], 1 << 26)
    rest = {name: contacts[name] for name in ("start", "x", "y", "z")}
    return _records(**rest, a=a.clip(0, 2**32 - 1).astype(np.uint32), b=b.astype(np.uint32))


def _open_components(groups: Array, components: Array) -> Array:
    groups = groups[groups["size"] > 0]
    kept = {name: components[name][groups["component"]] for name in ("id", "since", "integral")}
    return _records(**kept, member=groups["member"])


def _pop_lists(stored: StateReader, arrays: dict[str, Array], key: str) -> Array:
    """The items of pooled lists, one list after another."""
    spans, items, _ = (arrays.pop(f"{key}.{part}") for part in ("spans", "items", "used"))
    end = stored.scalar(f"{key}.used", np.int64)
    starts, sizes = spans["start"], spans["size"].astype(np.int64)
    stored.check(sizes.sum() <= end <= len(items), f"{key} does not fit its pool")
    stored.check((sizes >= 0) & (sizes <= spans["capacity"]), f"{key} has a wrong size")
    stored.check((starts >= 0) & (starts <= end - spans["capacity"]), f"{key} leaves its pool")
    shifts = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    flat: Array = items[shifts + np.arange(len(shifts))]
    return flat


def _records(**fields: Array) -> Array:
    dtype = [(name, column.dtype) for name, column in fields.items()]
    return np.asarray(np.rec.fromarrays(list(fields.values()), dtype))


def _check_what_is_dropped(stored: StateReader, slots: int) -> None:
    """Damage to an array that is built again would do no harm, but it says the rest is unsound."""
    old = stored.state.arrays
    room, groups, components = (
        len(old[f"sweep.{key}"]) for key in ("members", "groups", "components")
    )
    stored.check(
        len(old["sweep.tallies"]) == len(old["sweep.neighbours.spans"]) == room
        and min(room, len(old["tracks.tracks"]), len(old["roster.sort_keys"])) >= slots
        and groups >= 2 * room + 2
        and components >= room + 2,
        "its arrays have too few rows for its objects",
    )
    # A sort key begins with 1 for an integer, with the byte 1 for text, and with 0 for a free slot.
    kinds = stored.array("roster.sort_keys", np.uint64, (None, None))[:slots, 0]
    unkeyed = np.flatnonzero((kinds != 1) & (kinds >> 56 != 1))
    stored.check(np.array_equal(unkeyed, np.sort(old["ids.free"])), "the ids do not fit their keys")
    geographic = stored.scalar("pipeline.geographic", bool)
    stored.check(
        geographic == (stored.state.meta["coordinates"] == "geographic"), "wrong coordinates"
    )
    indices = {
        "tracks.tracks": {"older": slots, "newer": slots},
        "tracks.totals": {"oldest": slots, "newest": slots, "present": slots},
        "sweep.members": {"group": groups, "component": components, "previous": slots},
        "sweep.groups": {"size": slots, "member": groups, "component": components},
        "sweep.components": {"size": slots, "heir": groups},
        "sweep.counts": {
            "groups": groups,
            "free_group": groups,
            "components": components,
            "free_component": components,
        },
    }
    for key, limits in indices.items():
        for field, limit in limits.items():
            stored.check_range(old[key][field], -1, limit, f"{key}.{field}")


SPACE_FORMAT = StateFormat("space", (_from_format_1,))
