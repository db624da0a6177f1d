"""Keeps the contacts that ended lately, so that tracing can follow them."""

import math
from collections import deque

import numpy as np

from tidewalk.core.jit import kernel
from tidewalk.core.restoring import StateReader
from tidewalk.space.compiled import Array
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import MAX_TIME, copied, layout

PAST_CONTACT = layout(start="f8", end="f8", a="u4", b="u4")

_BLOCK = 4096


class History:
    """Holds ended contacts in blocks, and drops the oldest a block at a time."""

    def __init__(self, options: SpaceOptions) -> None:
        self._options = options
        self._blocks: deque[Array] = deque()
        self._room = np.empty(_BLOCK, PAST_CONTACT)
        self._filling = self._room[:0]
        self.complete_from = -math.inf  # no contact that ended after this has been dropped

    def add(self, contacts: Array) -> None:
        while len(contacts):
            filled = len(self._filling)
            count = min(len(contacts), _BLOCK - filled)
            _copy(contacts, self._room[filled : filled + count])
            contacts, self._filling = contacts[count:], self._room[: filled + count]
            if len(self._filling) == _BLOCK:
                self._blocks.append(self._room)
                self._room = np.empty(_BLOCK, PAST_CONTACT)
                self._filling = self._room[:0]
                if len(self._blocks) * _BLOCK > self._options.max_history:
                    self.trim(-math.inf)

    def trim(self, now: float) -> None:
        cutoff, limit = now - self._options.history, self._options.max_history
        while self._blocks or len(self._filling):
            oldest = self._blocks[0] if self._blocks else self._filling
            fits = len(self._blocks) * _BLOCK + len(self._filling) <= limit
            if fits and (oldest["end"][-1] >= cutoff or oldest["end"].max() >= cutoff):
                return
            self.complete_from = max(self.complete_from, float(oldest["end"].max()))
            if self._blocks:
                self._blocks.popleft()
            else:
                self._filling = self._filling[:0]

    def everything(self) -> Array:
        return copied(*self._blocks, self._filling)

    def state(self) -> dict[str, Array]:
        return {
            "contacts.history": self.everything(),
            "contacts.history_from": np.array([self.complete_from]),
        }

    def restore(self, stored: StateReader, slot_count: int) -> None:
        past = stored.array("contacts.history", PAST_CONTACT)
        stored.check_pairs(past, slot_count, "a past contact")
        stored.check_finite(past, "contacts.history")
        stored.check(past["start"] < past["end"], "a past contact does not end after its start")
        self.add(past)
        self.complete_from = stored.scalar("contacts.history_from", float)
        stored.check(self.complete_from <= MAX_TIME, "contacts.history_from is out of range")


@kernel
def _copy(contacts: Array, past: Array) -> None:
    for row in range(len(past)):
        source, target = contacts[row], past[row]
        target["start"], target["end"] = source["start"], source["end"]
        target["a"], target["b"] = source["a"], source["b"]
