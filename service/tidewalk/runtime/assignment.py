"""How the networks are shared out, so that as few as possible change owner.

aiokafka's sticky assignor also moves partitions between the members that stay, and here each move
costs a recovery.
"""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import orjson
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)


def share_out(known: Mapping[str, set[str]], held: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """Each worker's networks, given those in its settings and those that it holds now."""
    shares: dict[str, set[str]] = {worker: set() for worker in sorted(known)}
    networks = sorted(set().union(*known.values()))
    for candidates in (held, known):
        for network in networks:
            able = [each for each in shares if network in candidates[each] & known[each]]
            if able and not any(network in share for share in shares.values()):
                shares[min(able, key=lambda worker: len(shares[worker]))].add(network)
    while moves := [
        (len(shares[giver]) - len(shares[taker]), network not in held[giver], network, giver, taker)
        for giver, taker in product(shares, repeat=2)
        if len(shares[giver]) > len(shares[taker]) + 1
        for network in shares[giver] & known[taker]
    ]:
        *_, network, giver, taker = max(moves)
        shares[giver].remove(network)
        shares[taker].add(network)
    return shares


class Assignor:
    """`share_out` as a consumer group's partition assignment strategy."""

    name = "tidewalk-1"

    def __init__(self) -> None:
        self._held: list[str] = []

    def metadata(self, topics: Iterable[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, list(topics), orjson.dumps(self._held))

    def assign(self, _cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        known = {member: set(each.subscription) for member, each in members.items()}
        held = {member: set(orjson.loads(each.user_data)) for member, each in members.items()}
        return {
            member: ConsumerProtocolMemberAssignment(0, [(topic, [0]) for topic in topics], b"")
            for member, topics in share_out(known, held).items()
        }

    def on_assignment(self, assignment: Any) -> None:
        self._held = [partition.topic for partition in assignment.partitions()]
