"""Checks that the input of a network with shards is keyed by something that never meets.

Shards know nothing of each other, so with other keys results would be missing without a trace.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.clock import Clock
from tidewalk.errors import LimitError
from tidewalk.events.decoded import Decoded
from tidewalk.storage.kafka.records import Records

_FEW_KEYS, _MANY_KEYS = 3, 10
_MAX_KEYS = 100_000  # then they are forgotten, and judged afresh
_FORGIVING_SECONDS = 60

Claim = Callable[[list[bytes], bool], tuple[bytes, int] | None]
"""Claims keys for this shard, by force if told to. Returns one that another has, and its number."""


class WrongKeys(LimitError):
    """The input is keyed in a way that parts what belongs together."""


@dataclass(frozen=True)
class Members:
    """What the events of one kind of network are about, and how to speak of that."""

    fields: Sequence[str]  # those that hold ids
    noun: str
    loss: str
    repeats: int  # events with one and the same member, after which others would have shown


@dataclass
class _Lone:
    """A key all of whose events so far have had a member in common."""

    members: set[str]
    names_member: bool
    events: int = 0


class KeyCheck:
    """Halts for a missing key, a key in two shards, and keys that each stand for one member."""

    def __init__(self, members: Members, clock: Clock) -> None:
        self._members, self._clock = members, clock
        self.claim: Claim = lambda keys, force: None
        self.has_groups = False  # whether any key has ever had unrelated members; it is stored
        self._forgiving_until = -math.inf
        self._good = np.zeros(0, np.uint64)  # the hashes of the keys that need no further look
        self._lone: dict[int, _Lone] = {}

    def forgive(self) -> None:
        """Reject wrongly keyed events in place of halting, until a minute passes without one."""
        self._forgiving_until = self._clock.monotonic() + _FORGIVING_SECONDS

    def check(self, records: Records, events: Decoded) -> Decoded:
        """Return the events that go on, or raise WrongKeys."""
        assert records.keys is not None
        is_watermark = np.array(
            ["watermark" in kind.__annotations__ for kind in events.definitions]
        )
        needs_key, hashes = ~is_watermark.take(events.kind), records.keys.hashes()[events.message]
        unkeyed = needs_key & (records.keys.sizes[events.message] <= 0)
        unknown = np.flatnonzero(needs_key & ~unkeyed & ~np.isin(hashes, self._good))
        new_keys = self._tally(records, events.take(unknown), hashes[unknown])
        narrow, members = self._narrow_keys(), self._members
        wrong = unkeyed | needs_key & np.isin(hashes, np.array(narrow, np.uint64))
        forgiving = self._clock.monotonic() < self._forgiving_until
        if wrong.any() and not forgiving:
            row = int(np.argmax(unkeyed if unkeyed.any() else wrong))
            key = _spelled(records.keys[events.message[row]] or b"")
            fault = "have no key" if unkeyed.any() else f"are keyed by {members.noun}, as {key} is"
            raise WrongKeys(
                f"messages {fault}, so {members.loss}; key them by what never meets, such as a "
                "city, and run `tidewalk reset --from-now`, or `tidewalk skip` rejects them"
            )
        if narrow and not forgiving:
            self._lone = {}  # their producer has been put right
        if taken := self.claim([] if narrow and forgiving else new_keys, forgiving):
            raise WrongKeys(
                f"the key {_spelled(taken[0])} has come to shard {taken[1]} too, so "
                f"{members.loss}; see that all producers choose partitions alike, and if the key "
                "has moved here for good, as added partitions can make it, run `tidewalk skip`"
            )
        return self._without(events, wrong, unkeyed) if wrong.any() else events

    def _tally(self, records: Records, events: Decoded, hashes: NDArray[np.uint64]) -> list[bytes]:
        """Note the members under each key. Returns the keys that have not come before."""
        assert records.keys is not None
        if len(self._good) + len(self._lone) > _MAX_KEYS:
            self._good, self._lone = self._good[:0], {}
        ids = zip(*(events.objects(field).tolist() for field in self._members.fields), strict=True)
        good, new = set(), []
        for key, message, members in zip(hashes.tolist(), events.message, ids, strict=True):
            if key in good:
                continue
            if not (lone := self._lone.get(key)):
                new.append(text := records.keys[message] or b"")
                own = set(filter(None, members))
                lone = self._lone[key] = _Lone(own, any(_names(text, each) for each in own))
            lone.members.intersection_update(members)
            lone.events += 1
            self.has_groups |= not lone.members
            if not lone.members or (self.has_groups and not lone.names_member):
                good.add(key)
                del self._lone[key]
        if good:
            self._good = np.append(self._good, np.fromiter(good, np.uint64))
        return new

    def _narrow_keys(self) -> list[int]:
        """The keys that seem to stand for one member each.

        A site may have a single device, or share its number with one, so it takes more than that.
        """
        lone, repeats = self._lone, self._members.repeats
        naming = [key for key, each in lone.items() if each.names_member]
        lasting = sum(lone[key].events >= repeats for key in naming)
        if self.has_groups:
            return naming if lasting >= _FEW_KEYS else []
        if len(naming) == len(lone) and (lasting or len(lone) >= _MANY_KEYS):
            return naming
        events, members = 0, set()
        for each in lone.values():
            events += each.events
            members |= each.members
        return list(lone) if len(lone) >= _MANY_KEYS and events >= repeats * len(members) else []

    def _without(
        self, events: Decoded, wrong: NDArray[np.bool_], unkeyed: NDArray[np.bool_]
    ) -> Decoded:
        self.forgive()
        for row in np.flatnonzero(wrong).tolist():
            fault = "has no key" if unkeyed[row] else f"is keyed by {self._members.noun}"
            events.refuse(row, f"skipped by an operator: the message {fault}")
        return events.take(np.flatnonzero(~wrong))


def _names(key: bytes, member: str) -> bool:
    """Whether a key is an id, or has it as a word, as `bus:7` and `{"id":7}` have 7."""
    words, sought = (re.sub(rb"[\W_]+", b" ", b" %b " % text) for text in (key, member.encode()))
    return key == member.encode() or (sought != b" " and sought in words)


def _spelled(key: bytes) -> str:
    """Without what would end the cause in a halt's reason, or mark a command in it."""
    return re.sub("[;`]", " ", repr(key[:80].decode(errors="replace")))
