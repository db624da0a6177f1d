"""Networks in which every stored array has something in it.

`python -m tests.space.rich_saves` saves them in the current format. Never rewrite an older one.
"""

import json
from pathlib import Path

import numpy as np

from tidewalk import ProximityNetwork

from .drive import push

FOLDER = Path(__file__).parent / "saves"
MOTIONS = ["linear", "hold"]
SAVED_AT = 31


def pings(motion, seconds):
    """Objects on a small lattice, who take new ids and often fall silent. Text ids if linear."""
    name = "bus-{}".format if motion == "linear" else int
    return [
        (name(n + 100 * ((t + n) // 14)), t, (n * 7 + t * (n % 5)) % 47, (n * n + t * (n % 3)) % 31)
        for t in seconds
        for n in range(24)
        if (t + 3 * n) % 11 > n % 4
    ]


def network(motion):
    space = ProximityNetwork(
        radius=7, max_gap=4, max_delay=5, motion=motion, triangles=True, max_departed=2, events=True
    )
    for second in range(SAVED_AT):
        push(space, pings(motion, [second]))
        if second == 10:
            space.take_centrality()
        if second == 18:
            # Only those whom the history no longer mentions can be forgotten.
            space = ProximityNetwork.from_state(space.state(), max_history=0)
        if second == 24:
            space = ProximityNetwork.from_state(space.state(), max_history=1000)
    space.advance(SAVED_AT - 2)
    return space


if __name__ == "__main__":
    for each in MOTIONS:
        meta, arrays = network(each).state()
        text = np.frombuffer(json.dumps(meta).encode(), np.uint8)
        np.savez_compressed(FOLDER / f"{each}-{meta['format']}.npz", meta=text, **arrays)
