"""Debezium's shapes of a change, from the message to the graph."""

import base64
import json
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from tests.graph.oracle import arcs_of
from tidewalk import EvolvingGraph
from tidewalk.events import columns
from tidewalk.events.inputs import GRAPH_EVENTS, TIMED_GRAPH_EVENTS
from tidewalk.runtime.formats import decoder_for
from tidewalk.settings.worker import Settings

FIELDS = {"source": "payer", "target": "payee", "weight": "amount"}
AMOUNT = {
    "field": "amount",
    "type": "bytes",
    "name": "org.apache.kafka.connect.data.Decimal",
    "parameters": {"scale": "2"},
}
ROW_SCHEMA = {"type": "struct", "fields": [{"field": "id", "type": "int32"}, AMOUNT]}
SCHEMA = {"type": "struct", "fields": [ROW_SCHEMA | {"field": at} for at in ("before", "after")]}


def table_history(seed, count, one_row_an_edge):
    """Return changes as (op, before, after), and the table that they leave."""
    generator, table, changes = np.random.default_rng(seed), {}, []
    while len(changes) < count:
        key, payer, payee = generator.integers([1, 0, 5], [13, 5, 9]).tolist()
        amount = Decimal(int(generator.integers(1, 99_999))) / 100
        row = {"id": key, "payer": payer, "payee": payee, "amount": amount, "note": "x"}
        before, fate = table.get(key), generator.integers(8)
        if before and fate < 3:
            changes.append(("d", table.pop(key), None))
            continue
        if before and fate < 5:
            row = before | {"amount": amount}
        if fate == 7:
            row |= {"payee": None}
        others = {(each["payer"], each["payee"]) for each in table.values() if each is not before}
        if not (one_row_an_edge and (row["payer"], row["payee"]) in others):
            changes.append(("u" if before else "r" if len(changes) < 5 else "c", before, row))
            table[key] = row
    return changes, table


def edges_in(table):
    edges = Counter()
    for row in table.values():
        if row["payee"] is not None:
            edges[str(row["payer"]), str(row["payee"])] += float(row["amount"])
    return pytest.approx(dict(edges))


def envelope(op, before, after):
    source = {"connector": "postgresql", "table": "payments", "ts_ms": 1_700_000_000_000}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1}


def unscaled(number):
    return base64.b64encode(int(number * 100).to_bytes(4, signed=True)).decode()


def encoded(message, decimals=float):
    return json.dumps(message, default=decimals).encode()


SHAPES = {
    "bare": lambda change: encoded(envelope(*change)),
    "decimals as text": lambda change: encoded(envelope(*change), str),
    "decimals with scales": lambda change: encoded(
        envelope(*change), lambda number: {"scale": 2, "value": unscaled(number)}
    ),
    "wrapped": lambda change: encoded({"schema": SCHEMA, "payload": envelope(*change)}, unscaled),
}


class Following:
    def __init__(self, **options):
        options = {"format": "debezium", "fields": FIELDS, "directed": True} | options
        settings, self.passed_over = Settings(graphs={"g": options}), Counter()
        self._default_op = settings.graphs["g"].default_op
        definitions = TIMED_GRAPH_EVENTS if "half_life" in options else GRAPH_EVENTS
        self.decoder = decoder_for(definitions, settings, "g", self.passed_over)
        self.graph = EvolvingGraph(directed=True)

    def take(self, *messages):
        """Return the reasons for which messages were rejected."""
        values = [encoded(each) if isinstance(each, dict) else each for each in messages]
        decoded = self.decoder.decode(values)
        refused = self.graph.apply_changes(columns.changes(decoded, self._default_op))
        return [fault.reason for fault in decoded.faults] + [reason for _, reason in refused]


@pytest.mark.parametrize("default_op", ["add", "increment"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_graph_equals_the_table_and_nothing_is_rejected(shape, default_op):
    for count in (5, 60, 300):
        following = Following(default_op=default_op)
        changes, table = table_history(count, count, one_row_an_edge=default_op == "add")
        for change in changes:
            tombstones = [None, b'{"schema":null,"payload":null}'] if change[0] == "d" else []
            assert following.take(SHAPES[shape](change), *tombstones) == []
        assert arcs_of(following.graph) == edges_in(table)


@pytest.mark.parametrize("format", ["debezium", "json"])
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("default_op", ["add", "increment"])
def test_a_flattened_delete_is_never_taken_as_an_add(format, wrapped, default_op):
    prefix = "payload." if wrapped and format == "json" else ""
    fields = {field: prefix + column for field, column in FIELDS.items()}
    following = Following(format=format, fields=fields, default_op=default_op)
    flags = [(1, "false"), (2, False), (3, None), (1, "true"), (2, True), (4, "true")]
    rows = [{"payer": 0, "payee": end, "amount": 2, "__deleted": flag} for end, flag in flags]
    messages = [{"schema": ROW_SCHEMA, "payload": row} for row in rows] if wrapped else rows
    assert following.take(*messages) == []
    assert arcs_of(following.graph) == {("0", "3"): 2}


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_nor_is_it_in_python(form):
    graph = EvolvingGraph(directed=True)
    flags = [(1, "false"), (2, None), (1, "true")]
    graph.apply(form([{"source": 0, "target": end, "__deleted": flag} for end, flag in flags]))
    assert arcs_of(graph) == {(0, 2): 1}


def test_messages_that_change_no_edge_are_passed_over_and_counted():
    following = Following()
    messages = [
        {"ts_ms": 1},
        {"schema": {"name": "io.debezium.connector.common.Heartbeat"}, "payload": {"ts_ms": 1}},
        {"status": "BEGIN", "id": "571", "event_count": None, "data_collections": None},
        {"source": {"table": "payments"}, "ddl": "ALTER TABLE payments ADD note text"},
        {"source": {"table": ""}, "op": "m", "message": {"prefix": "a", "content": "Yg=="}},
        envelope("c", None, {"id": 1, "payer": 1, "payee": None, "amount": 1}),
        None,
    ]
    assert following.take(*messages) == []
    assert (following.graph.node_count, following.passed_over) == (0, {"no_edge": 7})


ROW = {"id": 1, "payer": 1, "payee": 2, "amount": 3}


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (envelope("d", {"id": 1}, None), "REPLICA IDENTITY FULL"),
        (envelope("d", dict.fromkeys(ROW) | {"id": 1}, None), "REPLICA IDENTITY FULL"),
        (envelope("d", dict.fromkeys(ROW, 0) | {"id": 1}, None), "REPLICA IDENTITY FULL"),
        (envelope("d", {"payer": 1, "payee": None}, None), "REPLICA IDENTITY FULL"),
        (envelope("d", None, None), "REPLICA IDENTITY FULL"),
        ({"id": 1, "payer": None, "payee": None, "__deleted": "true"}, "REPLICA IDENTITY FULL"),
        ({"source": {"table": "payments"}, "op": "t"}, "the table was truncated"),
        (envelope("x", None, ROW), "op is one of c, r, u and d"),
        (envelope("c", None, None), "no row in `after`"),
        (envelope("c", None, '{"payer": 1}'), "a row is a JSON object"),
        (envelope("c", None, {"from": 1, "to": 2}), "the row has no column payer"),
        (envelope("c", None, ROW | {"amount": "AYag"}), "decimal.handling.mode"),
        (envelope("c", None, ROW | {"amount": {"scale": 10**9, "value": "AQ=="}}), "a decimal"),
        (envelope("c", None, ROW | {"amount": -1}), "must be positive"),
        (envelope("c", None, ROW | {"payer": [1]}), "source should be a string or an integer"),
        (b"\0\0\0\0\1", "needs schema_registry"),
        (b"{", "not valid JSON"),
        (b"[1]", "a change event is a JSON object"),
    ],
)
def test_what_cannot_be_followed_is_rejected_with_its_cause(message, reason):
    following = Following()
    (found,) = following.take(envelope("c", None, ROW), message)
    assert reason in found
    assert arcs_of(following.graph) == {("1", "2"): 3}


def test_a_table_whose_key_is_the_pair_needs_no_old_rows():
    following = Following()
    assert (
        following.take(envelope("r", None, ROW), envelope("u", None, ROW | {"amount": None})) == []
    )
    assert arcs_of(following.graph) == {("1", "2"): 1}
    assert following.take(envelope("d", {"payer": 1, "payee": 2}, None)) == []
    assert following.graph.edge_count == 0


def test_rows_that_add_up_need_the_old_row_of_an_update():
    (reason,) = Following(default_op="increment").take(envelope("u", None, ROW))
    assert "REPLICA IDENTITY FULL" in reason


def test_a_change_has_the_time_in_its_row_or_else_that_of_the_database():
    following = Following(half_life=1, fields=FIELDS | {"time": "at"})
    values = [encoded(envelope("c", None, ROW | {"at": at})) for at in (1.6e15, None)]
    times = columns.times(following.decoder.decode(values), "time")
    assert times.tolist() == [1.6e9, 1.7e9]
