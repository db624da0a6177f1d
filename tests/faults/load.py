"""A seeded stream of edge events and pings, in which things come and go, with some bad messages."""

import itertools
import json
import random
import threading
import time
import zlib

import numpy as np

START = 1_700_000_000
CLOCK_TICKS = 125  # a space's clock has started by then, a little after max_delay + max_gap
ENDLESS = 2**63


class PlainGraph:
    """What the edge events mean, as slowly and plainly as can be."""

    def __init__(self):
        self.neighbours, self.linked = {}, set()

    def apply(self, event):
        op, graph = event.get("op", "add"), self.neighbours
        if op == "delete_node":
            for other in graph.pop(event["node"], ()):
                del graph[other][event["node"]]
            self.linked.discard(event["node"])
            return
        a, b = event["source"], event["target"]
        if op == "delete":
            graph.get(a, {}).pop(b, None)
            graph.get(b, {}).pop(a, None)
            return
        old = graph.setdefault(a, {}).get(b)
        graph.setdefault(b, {})[a] = graph[a][b] = (old or 0) + 1 if op == "increment" else old or 1
        self.linked |= {a, b}

    @property
    def edges(self):
        pairs = ((a, b, weight) for a, own in self.neighbours.items() for b, weight in own.items())
        return {(a, b): weight for a, b, weight in pairs if a < b}


def edge_ticks(nodes, rng, ids=ENDLESS):
    """Each tick, the oldest of `nodes` nodes is deleted and a new one may be linked."""
    for first in itertools.count():
        events = [{"op": "delete_node", "node": f"n{(first - 1) % ids}"}]
        for _ in range(nodes // 5):
            a, b = rng.sample(range(first, first + nodes), 2)
            op = rng.choice(["add", "increment", "increment", "delete"])
            events.append({"op": op, "source": f"n{a % ids}", "target": f"n{b % ids}"})
        yield events


def ping_ticks(objects, rng, ids=ENDLESS):
    """A ping a second from each object. Each tick, one of them is replaced by a new one."""
    side = 45 * objects**0.5
    places = np.array([[rng.uniform(0, side), rng.uniform(0, side)] for _ in range(objects)])
    noise = np.random.default_rng(rng.getrandbits(32))
    names = [f"o{index}" for index in range(objects)]
    for second in itertools.count():
        places = np.abs(side - np.abs(side - places - noise.normal(0, 5, places.shape)))
        names[second % objects] = f"o{(objects + second) % ids}"
        rows = zip(names, places.round(2).tolist(), strict=True)
        yield [{"id": name, "time": START + second, "x": x, "y": y} for name, (x, y) in rows]


def key_of(event):
    """A ping's id, or an edge's pair."""
    if "source" in event:
        return "-".join(sorted((event["source"], event["target"])))
    return event.get("id")


class Load:
    """Feeds networks from a thread while the `with` block runs, and ends with a watermark.

    Events are keyed as the manual advises. Nodes are deleted only on a single partition, since on
    several nothing orders a deletion against the node's edges: there it only loses its edges.
    Only on one is a device too slow, since a merge would wait for it and keep as many of its pings
    as the timing allows.

    `burst` ticks are sent at once. A worker takes a step for whatever arrives, however little.
    After `ids` nodes or objects, the earlier ones come back.
    """

    def __init__(
        self, site, graphs, spaces, size=100, tick_seconds=0.05, partitions=3, burst=1, ids=ENDLESS
    ):
        self.site, self.graphs, self.spaces = site, graphs, spaces
        self.partitions, self.has_slow_device = partitions, partitions == 1
        self.plain, self.ticks, self._tick_seconds = PlainGraph(), 0, tick_seconds
        self._burst = burst
        self._edges = edge_ticks(size, random.Random(1), ids)
        self._pings = ping_ticks(size, random.Random(2), ids)
        self._producer = site.producer()
        self._stop = threading.Event()

    def __enter__(self):
        for name in (*self.graphs, *self.spaces):
            self.site.create_topic(self.site.input_topic(name), self.partitions)
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        assert self._producer.flush(120) == 0
        self._send(self.spaces, [{"watermark": START + self.ticks + 100}])
        assert self._producer.flush(120) == 0
        for name, partition in itertools.product(self.graphs + self.spaces, range(self.partitions)):
            self._producer.produce(self.site.input_topic(name), '"the end"', partition=partition)
        assert self._producer.flush(120) == 0

    def _run(self):
        started = time.monotonic()
        while (
            not self._stop.wait(started + self._next_due() - time.monotonic())
            or self.ticks < CLOCK_TICKS + 20
        ):
            edges, bad = self._next_edges(), {"bad": self.ticks}
            for event in edges:
                self.plain.apply(event)
            late = {"id": "slow", "time": START - 1000 + self.ticks % 900, "x": -900, "y": -900}
            future = late | {"id": "fast", "time": 4e9 + self.ticks}
            self._send(self.graphs, [*edges, bad])
            self._send(
                self.spaces, [*next(self._pings), bad, future, *[late] * self.has_slow_device]
            )
            self.ticks += 1

    def _next_due(self):
        return (self.ticks - self.ticks % self._burst) * self._tick_seconds

    def _next_edges(self):
        deletion, *edges = next(self._edges)
        if self.partitions == 1:
            return [deletion, *edges]
        others = self.plain.neighbours.get(node := deletion["node"], ())
        return [*({"op": "delete", "source": node, "target": other} for other in others), *edges]

    def _send(self, names, events):
        for event in events:
            value = json.dumps(event)
            partition = zlib.crc32((key_of(event) or value).encode()) % self.partitions
            for topic in map(self.site.input_topic, names):
                self._producer.produce(topic, value, key_of(event), partition=partition)
        self._producer.poll(0)
