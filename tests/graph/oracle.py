"""A plain model of the graph's semantics, and the exact distribution of its walks."""

import math
from collections import Counter

from scipy.stats import chi2


class PlainGraph:
    def __init__(self, directed=False):
        self.directed = directed
        self.ways = {}  # node -> neighbour -> weight

    def apply(self, events):
        for event in events:
            op = event.get("op", "add")
            if op == "add_node":
                self.ways.setdefault(event["node"], {})
            elif op == "delete_node":
                self.ways.pop(event["node"], None)
                for ways in self.ways.values():
                    ways.pop(event["node"], None)
            else:
                self._change_edge(op, event["source"], event["target"], event.get("weight"))

    def _change_edge(self, op, source, target, weight):
        arcs = [(source, target)] if self.directed else [(source, target), (target, source)]
        for tail, head in arcs:
            if op == "delete":
                self.ways.get(tail, {}).pop(head, None)
                continue
            ways = self.ways.setdefault(tail, {})
            self.ways.setdefault(head, {})
            if tail != head and op == "increment":
                ways[head] = ways.get(head, 0) + (weight or 1)
            elif tail != head:
                ways[head] = weight or ways.get(head, 1)

    def arcs(self):
        return {(tail, head): w for tail, ways in self.ways.items() for head, w in ways.items()}

    def paths(self, start, length, p=1, q=1):
        """Every walk from a node, with its probability."""
        paths = {(start,): 1.0}
        for _ in range(length - 1):
            longer = {}
            for path, chance in paths.items():
                masses = {
                    node: weight * self._bias(path, node, p, q)
                    for node, weight in self.ways[path[-1]].items()
                }
                if not masses:
                    longer[path] = chance
                for node, mass in masses.items():
                    longer[*path, node] = chance * mass / sum(masses.values())
            paths = longer
        return paths

    def _bias(self, path, node, p, q):
        if len(path) == 1:
            return 1
        if node == path[-2]:
            return 1 / p
        return 1 if node in self.ways[path[-2]] else 1 / q


class PlainTimedGraph(PlainGraph):
    """Takes events in time order, and fades and expires every edge before each one."""

    def __init__(self, directed=False, expire_after=math.inf, half_life=math.inf):
        super().__init__(directed)
        self.expire_after, self.half_life = expire_after, half_life
        self.clock, self.latest = None, {}

    def apply(self, events):
        for event in events:
            self.advance(event["time"])
            super().apply([event])
            if event.get("op", "add") in ("add", "increment"):
                ends = event["source"], event["target"]
                for tail, head in [ends] if self.directed else [ends, ends[::-1]]:
                    self.latest[tail, head] = self.clock
                    if self.half_life < math.inf and not event.get("weight"):
                        self.ways[tail][head] = max(self.ways[tail][head], 1)

    def advance(self, time):
        share = 0.5 ** ((time - (time if self.clock is None else self.clock)) / self.half_life)
        self.clock, bereft = time, set()
        for tail, head in self.arcs():
            self.ways[tail][head] *= share
            if time - self.latest[tail, head] >= self.expire_after:
                del self.ways[tail][head]
                bereft |= {tail, head}
        for node in bereft.difference(*self.arcs()):
            del self.ways[node]


def arcs_of(graph):
    """An engine's edges in the form of `PlainGraph.arcs`."""
    rows = list(zip(*(column.tolist() for column in graph.edges()), strict=True))
    arcs = {(source, target): weight for source, target, weight in rows}
    if not graph.options.directed:
        arcs |= {(target, source): weight for source, target, weight in rows}
    return arcs


def p_value(graph, plain):
    """Of Pearson's test that an engine's walks are fresh ones. 0 if any walk is impossible."""
    options, seen = graph.options, Counter(map(tuple, graph.walks()))
    statistic = freedom = 0
    for start in plain.ways:
        paths = plain.paths(start, options.walk_length, options.p, options.q)
        cells = [
            (seen.pop(path, 0), chance * options.walks_per_node) for path, chance in paths.items()
        ]
        if sum(count for count, _ in cells) != options.walks_per_node:
            return 0.0
        # The test needs large cells, so the rare paths share one.
        cells.sort(key=lambda cell: -cell[1])
        while len(cells) > 1 and min(cells[-1][1], cells[-2][1]) < 10:
            cells[-2:] = [tuple(map(math.fsum, zip(*cells[-2:], strict=True)))]
        statistic += sum((count - due) ** 2 / due for count, due in cells)
        freedom += len(cells) - 1
    if seen:
        return 0.0
    return chi2.sf(statistic, freedom) if freedom else 1.0


def random_events(generator, count, nodes, weighted=True):
    ops = ["add", "increment" if weighted else "add", "delete", "add_node", "delete_node"]
    events = []
    for op in generator.choice(ops, count, p=[0.45, 0.15, 0.33, 0.03, 0.04]).tolist():
        source, target = generator.integers(nodes, size=2).tolist()
        if op.endswith("node"):
            events.append({"op": op, "node": source})
        else:
            weight = [None, 0.25, 1.0, 3.0][generator.integers(4)] if weighted else None
            events.append({"op": op, "source": source, "target": target, "weight": weight})
    return events
