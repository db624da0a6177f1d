"""Lets pings into a space: gives them slots, turns away those that are late, and counts all."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tidewalk.errors import LimitError
from tidewalk.input_rules.times import MAX_AHEAD
from tidewalk.space.compiled import Array
from tidewalk.space.contacts.join import too_many_kept
from tidewalk.space.contacts.stage import Contacts
from tidewalk.space.intake import RowFilter
from tidewalk.space.losses import REASONS, WRONG_CLOCK_SECONDS, Losses, Rejection
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.planar_sample import PlanarSample
from tidewalk.space.tracks.clock import Delivery
from tidewalk.space.tracks.sealing import BEHIND_AND_OUT_OF_ORDER, OUT_OF_ORDER
from tidewalk.space.tracks.stage import Tracks
from tidewalk.space.tracks.votes import BEHIND, Ticks

if TYPE_CHECKING:
    from tidewalk.space.rules.stage import Rules


class TooManyPings(LimitError):
    """More than `max_buffered_pings`. The push was refused whole."""


class Admission:
    def __init__(
        self,
        options: SpaceOptions,
        ids: ObjectIds,
        tracks: Tracks,
        contacts: Contacts,
        losses: Losses,
        rules: "Rules | None",
    ) -> None:
        self._options, self._ids, self._tracks, self._losses = options, ids, tracks, losses
        self._contacts, self._rules = contacts, rules
        self.planar_sample = PlanarSample()
        self.counts = dict.fromkeys(("pings", "rejected", "late"), 0)

    def accept(
        self,
        row_filter: RowFilter,
        given: dict[str, Any],
        pings: Array,
        geographic: bool,
        delivery: Delivery,
    ) -> int:
        """Give the tracks the pings that are neither turned away nor late. Returns how many."""
        tracks, options, ids = self._tracks, self._options, given["id"]
        given = given | {"time": pings["time"]}  # a rule sees seconds, whatever form they came in
        attributes = self._rules.columns(given, len(pings)) if self._rules else {}
        self._require_room(int(np.count_nonzero(row_filter.kept)))
        (slots,) = row_filter.admit(self._ids, ids, limit=options.max_objects)
        if len(slots) < len(pings):
            self._note_future(ids, pings["time"] - delivery.now)
        tracks.make_room(self._ids.slot_count)
        valid = row_filter.select(pings)
        valid["slot"] = slots
        if not geographic:
            self.planar_sample.add(valid)
        if self._rules and len(valid):
            columns = {name: row_filter.select(column) for name, column in attributes.items()}
            self._rules.label(valid, columns, geographic)
        tracks.wait(delivery.waited)
        watermark = tracks.watermark
        ticks = tracks.accept(valid, delivery)
        accepted = int(np.count_nonzero(ticks.verdicts < BEHIND))
        if accepted < len(valid):
            self._reject_late(row_filter, valid, ticks, watermark)
        self.counts["pings"] += accepted
        self.counts["rejected"] += len(pings) - accepted
        return accepted

    def _require_room(self, count: int) -> None:
        limit = self._options.max_buffered_pings
        if self._tracks.waiting_count + count > limit:
            raise TooManyPings(
                f"more than {limit:,} pings wait to become final; lower lateness, send "
                "watermarks, or raise max_buffered_pings"
            )
        if count and self._contacts.overfull:
            raise TooManyPings(too_many_kept(limit))

    def _note_future(self, ids: Any, ahead: Array) -> None:
        if len(rows := np.flatnonzero((ahead > MAX_AHEAD) & (ahead < math.inf))):
            self._losses.note("future", np.asarray(ids, object)[rows], ahead[rows])

    def _reject_late(
        self, row_filter: RowFilter, pings: Array, ticks: Ticks, watermark: float
    ) -> None:
        # No max_delay keeps a ping that is late in both ways, but a `lateness` does.
        both = ticks.verdicts == BEHIND_AND_OUT_OF_ORDER
        behind, seconds = (ticks.verdicts == BEHIND) | both, ticks.stamps
        delayed = behind & (seconds > self._options.allowed_delay)
        delayed &= self._options.lateness != math.inf
        plausible = delayed & (seconds <= WRONG_CLOCK_SECONDS)
        causes: dict[Rejection, Array] = {
            "delayed": plausible & ~both,
            "wrong_clock": delayed & ~plausible,
            "watermark": behind & ~delayed,
            "out_of_order": (ticks.verdicts == OUT_OF_ORDER) | (plausible & both),
        }
        seconds = np.where(causes["watermark"], watermark - pings["time"], seconds)
        kept = np.ones(len(pings), bool)
        for cause, late in causes.items():
            if late.any():
                self.counts["late"] += row_filter.reject_among_kept(late[kept], REASONS[cause])
                kept &= ~late
                self._losses.note(cause, self._ids.names(pings["slot"][late]), seconds[late])
