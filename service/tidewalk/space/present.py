"""The network as it is now, worked out afresh from each object's latest pings."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tidewalk.errors import LimitError
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.stage import Contacts
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import Rows
from tidewalk.space.sweep.stage import Sweep
from tidewalk.space.tracks.segments import standing
from tidewalk.space.tracks.stage import Tracks

# A crowd's triangles are counted anew each time, which past this takes over a second.
_MAX_CONTACTS = 1_000_000
_MAX_CONTACTS_PER_OBJECT = 20


class Instant(NamedTuple):
    """The objects that are present at one time, with their points (3, n), and their network."""

    time: float
    slots: Array
    points: Array
    sweep: Sweep


def present_instant(
    options: SpaceOptions,
    ids: ObjectIds,
    tracks: Tracks,
    geographic: bool,
    codes: Array,
    at_last_ping: bool = False,
) -> Instant:
    """Put the objects where they would be now, and run that one instant through new stages."""
    time, slots = tracks.last_present() if at_last_ping else tracks.present()
    points = tracks.carried_forward(slots, time, geographic)
    limit = min(options.max_contacts, max(_MAX_CONTACTS, _MAX_CONTACTS_PER_OBJECT * len(slots)))
    still = SpaceOptions(radius=options.radius, max_gap=1, motion="hold", max_contacts=limit)
    segments = standing(slots, points, tracks.latest_labels(slots))
    rows: Rows = defaultdict(list)
    try:
        runs = Contacts(still, False).step(segments, geographic, codes, ids.sort_keys, rows)
    except LimitError:
        raise LimitError(
            f"the present has over {limit:,} contacts; ask for the settled instant"
        ) from None
    sweep = Sweep()
    sweep.keep_rows(False)
    sweep.make_room(ids.slot_count)
    sweep.step(runs, np.inf, ids.sort_keys, rows)
    return Instant(time, slots, points, sweep)
