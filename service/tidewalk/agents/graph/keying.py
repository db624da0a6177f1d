"""Notices a node whose edges come to two shards, each of which would publish a vector for it."""

import math

import numpy as np

from tidewalk.core.clock import Clock
from tidewalk.core.shards import Shard
from tidewalk.runtime.keying import MAX_CLAIMS, KeyCheck, Keyed, Mask, spelled

_FIELDS = ("source", "target", "node")
_EVENTS_CLAIMED, _EVENTS_LOOKED_AT = 2000, 100  # of a batch
_LOOK_SECONDS = 1.0


class NodeKeyCheck(KeyCheck):
    """Claims its first nodes, and from then on looks up a few each second.

    After a skip it claims every node, so as to reject each edge of another shard's.
    """

    LOSS = "shards would share nodes"

    def __init__(self, shard: Shard, clock: Clock) -> None:
        super().__init__(shard, clock)
        self._own: set[str] = set()
        self._next_look = -math.inf

    def _parted(self, keyed: Keyed) -> tuple[Mask, str]:
        count, now = len(keyed.hashes), self.clock.monotonic()
        skipping, has_room = "parted" in self.skips.causes, len(self._own) < MAX_CLAIMS
        if not (count and (skipping or has_room or now >= self._next_look)):
            return np.zeros(count, bool), ""
        self._next_look = now + _LOOK_SECONDS
        sample = count if skipping else _EVENTS_CLAIMED if has_room else _EVENTS_LOOKED_AT
        rows = slice(None, None, math.ceil(count / sample))
        columns = [keyed.events.objects(name) for name in _FIELDS]
        keys, shard = keyed.keys.take(rows), b"%d " % self.shard.index
        claims = {}
        for column in columns:
            for row, node in enumerate(column[rows].tolist()):
                if node and node not in self._own and node not in claims:
                    claims[node] = shard + (keys[row] or b"")
        holders = self.claims.holders("nodes", claims, "claim" if skipping or has_room else "look")
        # A key that has moved to another shard takes its nodes with it.
        foreign = {
            node: holder.split(b" ", 1)
            for node, holder in holders.items()
            if not holder.startswith(shard)
            and holder.partition(b" ")[2] != claims[node][len(shard) :]
        }
        if has_room:
            self._own |= holders.keys() - foreign.keys()
        if not foreign:
            return np.zeros(count, bool), ""
        parted = np.array(
            [not foreign.keys().isdisjoint(ends) for ends in zip(*columns, strict=True)]
        )
        node, (other, key) = next(iter(foreign.items()))
        evidence = f"the node {spelled(node.encode())} has come to shard {int(other)} too"
        return parted, f"{evidence}, with the key {spelled(key)}"
