"""Checks that the input of a network with shards is keyed by something that never meets.

Shards know nothing of each other, so with other keys results would be missing without a trace.
This has the checks that every kind of network shares. Each agent adds its own.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.byte_strings import ByteStrings
from tidewalk.core.clock import Clock
from tidewalk.core.shards import Shard
from tidewalk.errors import LimitError
from tidewalk.events.decoded import Decoded
from tidewalk.storage.redis.claims import Claims

# Wrong keying affects most keys and nodes, so a task's first ones are enough to show it.
MAX_CLAIMS = 10_000
_MOVING_SECONDS = 600
_REMEDY = (
    "key by what never meets, such as a city, and run `tidewalk reset --from-now`, or `tidewalk "
    "skip` rejects such events; if the keys are right, set check_keys = false and restart"
)

Cause = Literal["unkeyed", "parted", "moved"]
Mask = NDArray[np.bool_]


class WrongKeys(LimitError):
    """The input is keyed in a way that parts what belongs together."""

    def __init__(self, reason: str, cause: Cause, hashes: Collection[int] = ()) -> None:
        super().__init__(reason)
        self.cause, self.hashes = cause, hashes


@dataclass
class Skips:
    """What an operator has told a shard to go on past. It lasts while the worker has the shard."""

    causes: set[Cause] = field(default_factory=set)
    hashes: set[int] = field(default_factory=set)  # of the keys that were found wrong
    moving_until: float = -math.inf  # monotonic

    def add(self, halt: WrongKeys, now: float) -> None:
        self.causes.add(halt.cause)
        self.hashes.update(halt.hashes)
        if halt.cause == "moved":
            self.moving_until = now + _MOVING_SECONDS


class Keyed(NamedTuple):
    """Events that have a key, with that key and its hash for each."""

    events: Decoded
    keys: ByteStrings
    hashes: NDArray[np.uint64]


class KeyCheck(ABC):
    """Halts for a missing key and for a key in two shards. `skips` has it reject them instead."""

    LOSS: str  # what wrong keys cost
    claims: Claims  # a task supplies it, since a replay needs none

    def __init__(self, shard: Shard, clock: Clock) -> None:
        self.shard, self.clock, self.skips = shard, clock, Skips()
        self.has_groups = False  # whether a key has ever held several objects; it is stored
        self._claimed = np.zeros(0, np.uint64)

    @abstractmethod
    def _parted(self, keyed: Keyed) -> tuple[Mask, str]:
        """Return which events the keys part from others that belong with them, and the evidence."""

    def check(self, keys: ByteStrings, events: Decoded) -> Decoded:
        """Return the events that go on, or raise WrongKeys. `keys` are those of their messages."""
        needs_key = ["watermark" not in kind.__annotations__ for kind in events.definitions]
        wanted, has_key = np.take(needs_key, events.kind), keys.sizes[events.message] > 0
        unkeyed, rows = np.flatnonzero(wanted & ~has_key), np.flatnonzero(wanted & has_key)
        if len(unkeyed) and "unkeyed" not in self.skips.causes:
            raise WrongKeys(f"messages have no key, so {self.LOSS}; {_REMEDY}", "unkeyed")
        with_key = events if len(rows) == len(events) else events.take(rows)
        keyed = Keyed(with_key, keys.take(with_key.message), keys.hashes()[with_key.message])
        parted, evidence = self._parted(keyed)
        if parted.any() and "parted" not in self.skips.causes:
            hashes = keyed.hashes[parted].tolist()
            raise WrongKeys(f"{evidence}, so {self.LOSS}; {_REMEDY}", "parted", hashes)
        self._claim_keys(keyed, ~parted)
        refused = {"the message has no key": unkeyed, f"with its key, {self.LOSS}": rows[parted]}
        for reason, at_fault in refused.items():
            for row in at_fault.tolist():
                events.refuse(row, f"skipped by an operator: {reason}")
        if not (len(unkeyed) or parted.any()):
            return events
        return events.take(np.delete(np.arange(len(events)), np.append(unkeyed, rows[parted])))

    def _claim_keys(self, keyed: Keyed, among: Mask) -> None:
        if not (room := MAX_CLAIMS - len(self._claimed)):
            return
        rows = np.flatnonzero(among & ~np.isin(keyed.hashes, self._claimed))
        hashes, firsts = np.unique(keyed.hashes[rows], return_index=True)
        own, moving = b"%d" % self.shard.index, self.clock.monotonic() < self.skips.moving_until
        claims = dict.fromkeys(keyed.keys.take(rows[firsts[:room]]), own)
        holders = self.claims.holders("keys", claims, "take" if moving else "claim")
        for key, holder in holders.items():
            if holder != own:
                raise WrongKeys(
                    f"the key {spelled(key)} has come to shard {int(holder)} too, so {self.LOSS}; "
                    "see that all producers choose partitions alike, and if the key has moved here "
                    "for good, as added partitions can make it, run `tidewalk skip`",
                    "moved",
                )
        if holders:
            self._claimed = np.append(self._claimed, hashes[:room])


def spelled(key: bytes | None) -> str:
    """Without what would end the cause in a halt's reason, or mark a command in it."""
    return re.sub("[;`]", " ", repr((key or b"")[:80].decode(errors="replace")))
