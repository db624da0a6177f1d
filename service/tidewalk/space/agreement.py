"""Checks that restored stages agree with each other. Each has already checked its own state."""

import math

import numpy as np

from tidewalk.core.restoring import StateReader
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.stage import Contacts
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.records import is_among, pair_keys
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.sweep.stored import grouped_by_pair
from tidewalk.space.tracks.segments import corners
from tidewalk.space.tracks.stage import Tracks


def check_agreement(
    stored: StateReader,
    ids: ObjectIds,
    tracks: Tracks,
    contacts: Contacts,
    sweep: Sweep,
    latest_segments: Array,
) -> None:
    """Raise InputError unless the stages describe the same objects and the same contacts."""
    slots = np.arange(ids.slot_count)
    pinged = np.concatenate([tracks.seen_slots(), tracks.slots_in_use()])
    stored.check(np.isin(pinged, ids.taken_slots()), "an object has pings and no id")
    # The time up to which each object's motion is known, and so the latest at which it has met any.
    known = tracks.covered(slots)
    stored.check(known[sweep.contacts_started(slots) > 0] > -math.inf, "a node has had no ping")
    _check_segments(stored, tracks, latest_segments, known)
    ongoing, past, pending = (
        contacts.open_contacts(),
        contacts.past_contacts(),
        sweep.pending_changes(),
    )
    for records, field in ((ongoing, "start"), (past, "end"), (pending, "time")):
        # An end that rounding put on its own start has been moved to the next instant.
        latest = np.nextafter(np.minimum(known[records["a"]], known[records["b"]]), math.inf)
        stored.check(records[field] <= latest, "a contact is later than its objects' pings")
    _check_open_contacts(stored, ongoing, sweep.contacts_among(slots), pending, tracks.frontier)
    started = sweep.contacts_started(slots) + _mentions(pending[pending["starts"] == 1], len(slots))
    dropped = started - _mentions(past, len(slots)) - _mentions(ongoing, len(slots))
    complete = contacts.history_from == -math.inf
    stored.check(dropped == 0 if complete else dropped >= 0, "the history does not fit the counts")


def _mentions(pairs: Array, slot_count: int) -> Array:
    """How many of these records each slot is `a` or `b` of."""
    return np.bincount(np.concatenate([pairs["a"], pairs["b"]]), minlength=slot_count)


def _check_segments(stored: StateReader, tracks: Tracks, latest: Array, known: Array) -> None:
    """Each object that is under way has a segment that leads to its latest ping."""
    # One that ends before the frontier may be of an object that has been forgotten.
    too_late = (latest["end"] > tracks.frontier) & (latest["end"] > np.nextafter(known, math.inf))
    stored.check(~too_late, "a segment is later than its pings")
    slots, points = tracks.under_way()
    leads_there = (latest["end"][slots] >= known[slots]).all()
    stored.check(
        leads_there and np.array_equal(corners(latest[slots], 1), points),
        "the segments do not lead to the latest pings",
    )


def _check_open_contacts(
    stored: StateReader, ongoing: Array, swept: tuple[Array, Array], pending: Array, frontier: float
) -> None:
    """Once the sweep has applied its pending changes, it has exactly the open contacts."""
    pairs, changes = grouped_by_pair(pending)
    edges = np.sort(pair_keys(*swept))
    starts_last = (np.diff(pairs, append=-1) != 0) & (changes["starts"] == 1)
    ongoing = ongoing.take(np.argsort(pair_keys(ongoing["a"], ongoing["b"])))
    ongoing_pairs, early = pair_keys(ongoing["a"], ongoing["b"]), ongoing["start"] < frontier
    early |= (ongoing["start"] == frontier) & ~is_among(ongoing_pairs, pairs)  # swept by a flush
    stored.check(
        np.array_equal(ongoing_pairs[early], edges[~is_among(edges, pairs)])
        and np.array_equal(ongoing_pairs[~early], pairs[starts_last])
        and np.array_equal(ongoing["start"][~early], changes["time"][starts_last]),
        "the open contacts are not those of the sweep",
    )
