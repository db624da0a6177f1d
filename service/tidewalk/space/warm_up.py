"""Runs a tiny space, so that no real one waits for the compiler."""

import numpy as np

from tidewalk.space.network import ProximityNetwork
from tidewalk.space.options import SpaceOptions


def warm_up(options: SpaceOptions | None = None) -> None:
    """Compile, or load from the cache, the kernels that pushing pings with these options needs."""
    names = {"triangles", "motion", "same", "different", "details", "min_duration", "within"}
    chosen = options.model_dump(include=names | {"every"}) if options else {}
    network, ids = ProximityNetwork(radius=1, max_gap=1, **chosen), [1, 2, 1, 2]
    attributes = dict.fromkeys(network.options.same, (0,) * 4) | dict.fromkeys(
        network.options.different, ids
    )
    network.push(ids, [0, 0, 1, 1], x=np.zeros(4), y=np.zeros(4), attributes=attributes)
    network.advance(1.5)
    network.snapshot()
    ProximityNetwork.from_state(network.state()).finish()
