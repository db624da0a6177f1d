"""Assigns networks to workers evenly, so that as few as possible change owner.

aiokafka's sticky assignor also moves partitions between the members that stay, and here each move
costs a recovery.
"""

from collections.abc import Mapping
from itertools import product


def assign_networks(
    known: Mapping[str, set[str]], held: Mapping[str, set[str]]
) -> dict[str, set[str]]:
    """Return each worker's networks, given those in its settings and those that it holds now."""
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
