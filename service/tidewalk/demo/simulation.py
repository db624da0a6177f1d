"""The demo's networks: people who drift between circles, and vehicles that travel in convoys."""

import time
from typing import Any

import numpy as np

NETWORKS: dict[str, Any] = {
    "graphs": {
        "social": {"dimensions": 32, "walks_per_node": 10},
        "convoys": {"follows": "fleet", "dimensions": 32, "walks_per_node": 10},
    },
    "spaces": {"fleet": {"radius": 50, "max_gap": 5, "lateness": 0.5}},
}
TICK_SECONDS = 0.5


class Social:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._started = False

    def tick(self) -> list[dict[str, Any]]:
        count, self._started = (20 if self._started else 3000), True
        source = self._rng.integers(600, size=count)
        target = source // 100 * 100 + self._rng.integers(100, size=count)
        return [{"source": f"p{a}", "target": f"p{b}"} for a, b in zip(source, target, strict=True)]


class Fleet:
    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self._phase = rng.uniform(0, 6.28, (400, 2))

    def tick(self) -> list[dict[str, Any]]:
        now = time.time()
        places = 600 * np.sin(self._phase + now * np.array([0.011, 0.017]))
        return [
            {"id": f"car-{index}", "time": now, "x": x, "y": y}
            for index, (x, y) in enumerate(places.tolist())
        ]


def simulations() -> dict[str, Social | Fleet]:
    """Each gives its network's next events on every `tick`."""
    return {"social": Social(), "fleet": Fleet()}
