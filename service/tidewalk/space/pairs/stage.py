"""The pairs stage, which adds up each pair's contacts until their window is settled."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tidewalk.core.restoring import StateReader, with_fields
from tidewalk.errors import LimitError
from tidewalk.space.compiled import Array
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.pairs.presence import SPELL, LatestSpells, both_present, merged_spells
from tidewalk.space.pairs.windows import Windows
from tidewalk.space.records import Rows, copied, layout, pair_keys, where
from tidewalk.space.sorting import order_by

# `window` is a window's number, and `a` is the lower slot.
_TOTAL = layout(window="i8", contacts="i8", seconds="f8", a="u4", b="u4")

# A row of the table. `window` is a time, and `a` and `b` are slots in id order.
_ROW = layout(window="f8", contacts="i8", seconds="f8", both_present_seconds="f8", a="u4", b="u4")

_MAX_PIECES = 20_000_000
_FEW = 16_384


class _Pile:
    """Records that are condensed whenever their number has doubled."""

    def __init__(self, dtype: np.dtype[Any], condense: Callable[[Array], Array]) -> None:
        self._condense = condense
        self.replace(np.zeros(0, dtype))

    def replace(self, condensed: Array) -> None:
        self._parts, self._added = [condensed], 0

    def add(self, records: Array) -> None:
        if len(records):
            self._parts.append(records)
            self._added += len(records)
        if self._added > max(len(self._parts[0]), _FEW):
            self.condensed()

    def condensed(self) -> Array:
        if self._added:
            self.replace(self._condense(copied(*self._parts)))
        return self._parts[0]


class Pairs:
    """The totals and the objects' presence in the windows that are not yet settled."""

    def __init__(self, every: float | str, time_zone: str, ids: ObjectIds) -> None:
        self._windows, self._ids = Windows(every, time_zone), ids
        self._totals, self._spells = _Pile(_TOTAL, _summed), _Pile(SPELL, merged_spells)
        self._latest_spells = LatestSpells()
        self._settled = -math.inf  # the windows before this time have been given out
        self._next_border = -math.inf

    @classmethod
    def of(cls, options: SpaceOptions, ids: ObjectIds) -> "Pairs | None":
        """The stage that these options ask for, if any."""
        return None if options.every is None else cls(options.every, options.time_zone, ids)

    def add(self, ended_contacts: list[Array], segments: Array | None = None) -> None:
        """Count contacts, each pair's in time order, and the presence that segments show."""
        for contacts in ended_contacts:
            self._divide(contacts, contacts["end"])
        if segments is not None:
            self._spells.add(self._latest_spells.add(segments, self._ids.slot_count))

    def _all_spells(self) -> Array:
        self._spells.add(self._latest_spells.take_all())
        return self._spells.condensed()

    def _divide(self, contacts: Array, end: Array) -> None:
        """Count what each window that is not settled has of these contacts, up to `end`."""
        start = np.maximum(contacts["start"], self._settled)
        rows = np.flatnonzero(start < end)
        first = self._windows.numbers(start[rows])
        counts = self._windows.numbers(np.nextafter(end[rows], -np.inf)) - first + 1
        if counts.sum() - len(counts) > _MAX_PIECES:
            raise LimitError(
                f"the contacts fall into over {_MAX_PIECES:,} windows at once; raise every"
            )
        rows = np.repeat(rows, counts)
        numbers = np.repeat(first - (np.cumsum(counts) - counts), counts) + np.arange(len(rows))
        since = np.maximum(start[rows], self._windows.starts(numbers))
        a, b = contacts["a"][rows], contacts["b"][rows]
        pieces = np.empty(len(rows), _TOTAL)
        pieces["window"], pieces["contacts"] = numbers, 1
        pieces["seconds"] = np.minimum(end[rows], self._windows.starts(numbers + 1)) - since
        pieces["a"], pieces["b"] = np.minimum(a, b), np.maximum(a, b)
        self._totals.add(where(pieces, pieces["seconds"] > 0))  # a zone may skip a whole day

    def settle(self, frontier: float, open_contacts: Callable[[], Array], rows: Rows) -> None:
        """Add to `rows` the windows that end by `frontier`, before which all is known."""
        if frontier < self._next_border or frontier == -math.inf:
            return
        border = math.inf
        if frontier < math.inf:
            number = self._windows.numbers(np.array([frontier]))
            border, self._next_border = self._windows.starts(number + np.arange(2)).tolist()
            ongoing = open_contacts()
            self._divide(ongoing, np.full(len(ongoing), border))
        totals, spells = self._totals.condensed(), self._all_spells()
        settled = self._windows.starts(totals["window"]) < border
        if settled.any():
            rows["pair_rows"].append(self._rows(where(totals, settled), spells))
        self._totals.replace(where(totals, ~settled))
        self._spells.replace(where(spells, spells["end"] > border))
        self._settled = max(self._settled, border)

    def _rows(self, totals: Array, spells: Array) -> Array:
        rows, a, b = with_fields(totals, _ROW), totals["a"], totals["b"]
        start, end = (self._windows.starts(totals["window"] + step) for step in (0, 1))
        rows["window"], rows["both_present_seconds"] = start, both_present(spells, a, b, start, end)
        ranks, in_order = self._ids.ranks(np.concatenate([a, b]))
        low, high = np.minimum(*ranks.reshape(2, -1)), np.maximum(*ranks.reshape(2, -1))
        rows["a"], rows["b"] = in_order[low], in_order[high]
        return rows.take(order_by(start, low * len(in_order) + high))

    def slots_in_use(self) -> Array:
        totals = self._totals.condensed()
        return np.concatenate([totals["a"], totals["b"], self._all_spells()["slot"]])

    def state(self) -> dict[str, Array]:
        return {
            "pairs.totals": self._totals.condensed().copy(),
            "pairs.spells": self._all_spells().copy(),
            "pairs.settled": np.array([self._settled]),
        }

    def restore(self, stored: StateReader, slot_count: int, frontier: float) -> None:
        totals, spells = stored.array("pairs.totals", _TOTAL), stored.array("pairs.spells", SPELL)
        stored.check_pairs(totals, slot_count, "pairs.totals")
        stored.check_range(spells["slot"], 0, slot_count - 1, "a slot of pairs.spells")
        stored.check_finite(totals, "pairs.totals")
        stored.check_finite(spells, "pairs.spells")
        self._settled = stored.scalar("pairs.settled", float)
        stored.check(self._settled <= frontier, "pairs.settled is past the frontier")
        self._totals.add(totals)
        self._spells.add(spells)


def _summed(pieces: Array) -> Array:
    """One total for each window and pair.

    Each sum is taken in time order, so that it does not depend on when pieces were summed before.
    """
    pieces = pieces.take(order_by(pieces["window"], pair_keys(pieces["a"], pieces["b"])))
    begins = np.ones(len(pieces), bool)
    begins[1:] = np.any([np.diff(pieces[field]) != 0 for field in ("window", "a", "b")], axis=0)
    totals, groups = where(pieces, begins), np.cumsum(begins) - 1
    for field in ("contacts", "seconds"):
        totals[field] = np.bincount(groups, pieces[field])
    return totals
