"""Comparing what was returned or published, before and after a restart, with the oracles."""

import networkx as nx
import pytest

from tests.space import oracle

SECONDS = 1e-4  # how far a time may be from the oracle's


def assert_close(found, expected):
    assert len(found) == len(expected), (found, expected)
    for row, wanted in zip(found, expected, strict=True):
        assert row == pytest.approx(tuple(wanted), abs=SECONDS)


def assert_contacts(found, pings, options):
    """`found` has sorted rows of (a, b, start, end), and `pings` are those that were accepted."""
    rows = [(ping["id"], ping["time"], ping["x"], ping["y"]) for ping in pings]
    motion = options.get("motion", "linear")
    assert_close(found, oracle.contacts(rows, options["radius"], options["max_gap"], motion))
    assert found


def intervals(events):
    """The rows that these starts and ends add up to. Each must come once, and in its turn."""
    started, rows = {}, []
    for event in events:
        key = tuple(event[corner] for corner in "abc" if corner in event)
        assert (key in started) == (event["op"] == "end"), event
        if event["op"] == "start":
            started[key] = event["time"]
        else:
            assert started.pop(key) == event["start"]
            rows.append((*key, event["start"], event["time"]))
    assert not started
    return sorted(rows)


def memberships(events):
    """The rows that these component events add up to. Each member joins once and leaves once."""
    joined, rows = {}, []
    for event in events:
        for node in event["members"]:
            key, joins = (node, event["component"]), event["op"] in ("form", "merge")
            assert (key in joined) != joins, event
            if joins:
                joined[key] = event["time"]
            else:
                rows.append((*key, joined.pop(key), event["time"]))
    assert not joined
    return sorted(rows)


def assert_events(contact_events, component_events, triangle_events, pings, options):
    """Returns the contacts."""
    contacts = intervals(contact_events)
    assert_contacts(contacts, pings, options)
    tables = oracle.tables(contacts)
    assert memberships(component_events) == tables["memberships"]
    assert intervals(triangle_events) == (tables["triangles"] if options.get("triangles") else [])
    return contacts


def assert_totals(centrality, contacts):
    """Each object's last row on `centrality` has its totals over the whole stream."""
    fields = ("node", "contact_seconds", "triangle_seconds", "connected_seconds")
    rows = [tuple(map(row.get, fields)) for row in centrality.values() if row["contact_seconds"]]
    assert_close(
        sorted(rows), [(node, *rest) for node, _, *rest in oracle.tables(contacts)["nodes"]]
    )


def graph_mismatch(centrality, embeddings, graph, embedded):
    """How a graph's compacted topics differ from a networkx graph, or None if they do not."""
    if (degrees := {node: row["degree"] for node, row in centrality.items()}) != dict(graph.degree):
        return f"the degrees are {degrees}, and should be {dict(graph.degree)}"
    ranks = {node: row["pagerank"] for node, row in centrality.items()}
    expected = nx.pagerank(graph, tol=1e-10, max_iter=1000)
    if ranks != pytest.approx(expected, rel=0.015):
        return f"the ranks are {ranks}, and should be {expected}"
    if embeddings.keys() != embedded:
        return f"vectors are missing or left over for {embeddings.keys() ^ embedded}"
    if len(models := {row["model"] for row in embeddings.values()}) != 1:
        return f"the vectors are of the models {models}"
    return None
