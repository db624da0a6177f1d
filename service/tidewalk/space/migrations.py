"""The formats of a space's stored state, and the migrations from each to the next.

A migration spells out its keys and fields, and takes nothing from the engine, which moves on.
"""

import numpy as np

from tidewalk.core.migrations import StateFormat
from tidewalk.core.restoring import StateReader
from tidewalk.core.state import State
from tidewalk.space.compiled import Array

# Format 1 named its arrays after classes. These need only a new key.
_RENAMED = {
    "roster.longest_id": "ids.longest",
    "roster.admitted": "ids.admitted",
    "pipeline.frontier": "tracks.frontier",
    "waiting": "tracks.waiting",
    "clock.hands": "tracks.clock",
    "clock.leaders": "tracks.leaders",
    "tracks.totals": "tracks.totals",
    "tracks.long_gaps": "tracks.long_gaps",
    "segments": "contacts.segments",
    "history": "contacts.history",
    "history.complete_from": "contacts.history_from",
    "unswept": "sweep.pending",
    "turnover.looked_at": "eviction.last_look",
}


def _from_format_1(state: State) -> State:
    """Format 2 has explicit keys, one row for each slot, and nothing that can be derived."""
    stored, old, meta = StateReader(state), dict(state.arrays), dict(state.meta)
    slots = len(old["ids.numbers"] if "ids.numbers" in old else old["ids.ends"])
    _check_what_is_dropped(stored, slots)

    new = {key: old.pop(old_key) for old_key, key in _RENAMED.items()}
    new["tracks.latest"] = old.pop("tracks.tracks")[:slots]
    new["contacts.open"] = _with_both_slots(old.pop("open_contacts"))
    new["sweep.tallies"] = old.pop("sweep.tallies")[:slots]
    new["sweep.members"] = old.pop("sweep.members")[:slots]
    new["sweep.neighbours"] = _pop_lists(stored, old, "sweep.neighbours")
    new["sweep.triangle_links"] = _pop_lists(stored, old, "triangles.links")
    new["sweep.components"] = _open_components(old.pop("sweep.groups"), old.pop("sweep.components"))
    new["sweep.last_component_id"] = old.pop("sweep.counts")["last_id"]
    new["centrality.published"] = old.pop("turnover.published")[:slots]
    del old["roster.sort_keys"], old["pipeline.geographic"]

    meta["final_centrality"] = meta.pop("farewells")
    options = meta["options"] = dict(meta["options"])
    if options.get("lateness") is None:
        # Format 1 left this default unresolved, and a later one must not take its place.
        options["lateness"] = max(5.0, options["max_gap"] / 3)
    return State(meta, old | new)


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
