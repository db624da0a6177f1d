"""Keeps the spells in which each object was present, and measures what two objects share."""

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.core.lists import grown
from tidewalk.space.compiled import Array, inner_kernel
from tidewalk.space.records import layout, where
from tidewalk.space.sorting import stable_order

SPELL = layout(start="f8", end="f8", slot="i8")


class LatestSpells:
    """Each object's latest spell, which its next segment usually just prolongs."""

    def __init__(self) -> None:
        self._by_slot = np.zeros(0, SPELL)  # one that takes no time stands for none

    def add(self, segments: Array, slot_count: int) -> Array:
        """Take segments, each object's in time order, and return the spells that they supersede."""
        self._by_slot, over = grown(self._by_slot, slot_count), np.empty(len(segments), SPELL)
        return over[: _prolong(self._by_slot, segments, over)].copy()

    def take_all(self) -> Array:
        spells, self._by_slot = self._by_slot, np.zeros_like(self._by_slot)
        return where(spells, spells["start"] < spells["end"])


@kernel
def _prolong(by_slot: Array, segments: Array, over: Array) -> int:
    count = 0
    for segment in segments:
        spell = by_slot[segment["slot"]]
        if segment["start"] == segment["end"]:
            continue
        if spell["start"] == spell["end"] or segment["start"] > spell["end"]:
            over[count] = spell
            count += spell["start"] < spell["end"]
            spell["start"], spell["slot"] = segment["start"], segment["slot"]
        spell["end"] = segment["end"]
    return count


def merged_spells(spells: Array) -> Array:
    """Sort by slot the spells, of which each object's are in time order, and join what touches."""
    spells = spells.take(stable_order(spells["slot"]))
    begins = np.ones(len(spells), bool)
    begins[1:] = (np.diff(spells["slot"]) != 0) | (spells["start"][1:] > spells["end"][:-1])
    merged: Array = spells[begins]
    merged["end"] = spells["end"][np.roll(begins, -1)]
    return merged


def both_present(spells: Array, a: Array, b: Array, start: Array, end: Array) -> Array:
    """The seconds from each `start` to its `end` that lie in merged spells of both `a` and `b`."""
    counts = np.bincount(spells["slot"], minlength=max(a.max(initial=0), b.max(initial=0)) + 1)
    seconds = np.zeros(len(a))
    _add_overlaps(spells, np.append(0, np.cumsum(counts)), np.array([a, b]), start, end, seconds)
    return seconds


@kernel
def _add_overlaps(
    spells: Array, borders: Array, slots: Array, start: Array, end: Array, seconds: Array
) -> None:
    """Each slot's spells begin at its border. `slots`, of shape (2, n), has each row's two."""
    for row in range(len(seconds)):
        one, last = _ending_after(spells, borders, slots[0, row], start[row])
        other, other_last = _ending_after(spells, borders, slots[1, row], start[row])
        while one < last and other < other_last:
            since = max(spells[one]["start"], spells[other]["start"], start[row])
            if since >= end[row]:
                break
            until = min(spells[one]["end"], spells[other]["end"], end[row])
            seconds[row] += max(until - since, 0.0)
            if spells[one]["end"] < spells[other]["end"]:
                one += 1
            else:
                other += 1


@inner_kernel
def _ending_after(spells: Array, borders: Array, slot: int, time: float) -> tuple[int, int]:
    """The range of an object's spells that end after a time."""
    low, high = borders[slot], borders[slot + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if spells[middle]["end"] > time else (middle + 1, high)
    return low, borders[slot + 1]
