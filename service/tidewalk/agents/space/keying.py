"""Notices pings that are keyed by their device.

Objects of two shards may rightly be in one place, so only the keys themselves can show it. A site
may have a single device, or share its number with one, so no single ping is proof.
"""

import re
from dataclasses import dataclass

import numpy as np

from tidewalk.core.byte_strings import Indices
from tidewalk.core.clock import Clock
from tidewalk.core.shards import Shard
from tidewalk.runtime.keying import KeyCheck, Keyed, Mask, spelled

_REPEATS = 3  # pings of one device, by when any other of its key would have reported too
_FEW_KEYS, _SOME_KEYS, _MANY_KEYS = 3, 10, 100
_MOST = 0.9
_MAX_KEYS = 1_000_000  # then they are forgotten, and judged afresh


@dataclass(slots=True)
class _Lone:
    """A key that has had only one device."""

    device: str
    is_id: bool
    names_id: bool
    pings: int = 0


class DeviceKeyCheck(KeyCheck):
    LOSS = "contacts between shards would be missed"

    def __init__(self, shard: Shard, clock: Clock) -> None:
        super().__init__(shard, clock)
        self._forget()

    def _forget(self) -> None:
        self._groups = np.zeros(0, np.uint64)  # the hashes of keys with several devices
        self._lone: dict[int, _Lone] = {}
        self._devices: set[str] = set()  # of the lone keys
        self._pings = self._naming = self._lasting_naming = 0  # among them

    def _parted(self, keyed: Keyed) -> tuple[Mask, str]:
        if len(self._groups) + len(self._lone) > _MAX_KEYS:
            self._forget()
        rows = np.flatnonzero(~np.isin(keyed.hashes, self._groups))
        self._tally(keyed, rows)
        parted = np.zeros(len(keyed.hashes), bool)
        all_wrong = self._lone_keys_are_wrong()
        names_wrong = self._names_are_wrong() or "parted" in self.skips.causes
        if all_wrong or names_wrong:
            for row, key in zip(rows.tolist(), keyed.hashes[rows].tolist(), strict=True):
                if lone := self._lone.get(key):
                    parted[row] = all_wrong or lone.names_id or key in self.skips.hashes
        example = spelled(keyed.keys[int(parted.argmax())]) if parted.any() else ""
        return parted, f"pings are keyed by their device, as under {example}"

    def _tally(self, keyed: Keyed, rows: Indices) -> None:
        groups, devices = set(), keyed.events.objects("id")[rows].tolist()
        for row, key, device in zip(rows, keyed.hashes[rows].tolist(), devices, strict=True):
            if key in groups:
                continue
            if lone := self._lone.get(key):
                self._count(lone, -1)
            else:
                text = (keyed.keys[row] or b"").decode(errors="replace")
                lone = self._lone[key] = _Lone(device, text == device, _names(text, device))
                self._devices.add(device)
            lone.pings += 1
            if lone.device == device:
                self._count(lone, 1)
            else:
                groups.add(key)
                self._devices.discard(self._lone.pop(key).device)
        if groups:
            self._groups = np.append(self._groups, np.fromiter(groups, np.uint64))
            self.has_groups = True

    def _count(self, lone: _Lone, sign: int) -> None:
        self._pings += sign * lone.pings
        self._naming += sign * lone.names_id
        self._lasting_naming += sign * (lone.names_id and lone.pings >= _REPEATS)

    def _names_are_wrong(self) -> bool:
        """Whether the keys that name their only device are too many, or all that there are."""
        if self._lasting_naming >= _FEW_KEYS:
            return True
        if self.has_groups or self._naming < len(self._lone):
            return False
        lasting_ids = (each.is_id and each.pings >= _REPEATS for each in self._lone.values())
        return len(self._lone) >= _SOME_KEYS or any(lasting_ids)

    def _lone_keys_are_wrong(self) -> bool:
        """Whether nearly all keys have one device, whatever they look like."""
        lone = len(self._lone)
        enough = lone >= (_MANY_KEYS if self.has_groups else _SOME_KEYS)
        most = lone > _MOST * (lone + len(self._groups))
        return enough and most and self._pings >= _REPEATS * len(self._devices)


def _names(key: str, device: str) -> bool:
    """Whether a key has an id among its words and numbers, as `bus7` and `{"id":7}` have 7."""
    words, sought = (" ".join(re.findall(r"\d+|[^\W\d_]+", text)) for text in (key, device))
    return key == device or (bool(sought) and f" {sought} " in f" {words} ")
