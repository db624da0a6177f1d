"""Keeps the spells in which each object was present, and measures what two objects share."""

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.space.compiled import Array
from tidewalk.space.records import layout
from tidewalk.space.sorting import stable_order

SPELL = layout(start="f8", end="f8", slot="i8")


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
    # Complex numbers sort by one part and then by the other: here by slot, and then by end.
    keys = spells["slot"] + 1j * spells["end"]
    firsts = np.array([keys.searchsorted(slots + 1j * start, "right") for slots in (a, b)])
    lasts = np.array([spells["slot"].searchsorted(slots, "right") for slots in (a, b)])
    seconds = np.zeros(len(a))
    _add_overlaps(spells, firsts, lasts, start, end, seconds)
    return seconds


@kernel
def _add_overlaps(
    spells: Array, firsts: Array, lasts: Array, start: Array, end: Array, seconds: Array
) -> None:
    """`firsts` and `lasts`, of shape (2, n), bound the spells of each row's two objects."""
    for row in range(len(seconds)):
        one, other = firsts[0, row], firsts[1, row]
        while one < lasts[0, row] and other < lasts[1, row]:
            since = max(spells[one]["start"], spells[other]["start"], start[row])
            if since >= end[row]:
                break
            until = min(spells[one]["end"], spells[other]["end"], end[row])
            seconds[row] += max(until - since, 0.0)
            if spells[one]["end"] < spells[other]["end"]:
                one += 1
            else:
                other += 1
