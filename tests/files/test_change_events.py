import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tidewalk import EvolvingGraph
from tidewalk.files.learning import apply_batch
from tidewalk.files.read.edges import Edges
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.reader import Reader

START = 1_718_000_000


def envelope(op, before, after, second):
    source = {"ts_ms": 1000 * (START + second)}
    return {"op": op, "before": before, "after": after, "source": source}


def wrapped(*change):
    return {"schema": {"type": "struct"}, "payload": envelope(*change)}


def flattened(op, before, after, second):
    return (after or before) | {"__deleted": str(op == "d").lower()}


def lines(messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def test_embed_reads_change_events_without_being_told(run):
    said = run("embed", Path(__file__).parent / "cases/debezium.jsonl", "--out", "v.txt")
    assert "3 nodes and 2 edges" in said
    assert "no rows rejected" in said


@pytest.mark.parametrize(
    ("shape", "default_op"),
    [(envelope, "add"), (wrapped, "add"), (flattened, "add"), (envelope, "increment")],
)
def test_the_graph_equals_the_table(save, shape, default_op):
    generator, table, messages = np.random.default_rng(0), {}, []
    for second in range(300):
        key, amount = tuple(generator.integers(6, size=2).tolist()), int(generator.integers(1, 9))
        before, after = table.pop(key, None), None
        if not before or second % 3:
            table[key] = after = {"payer": key[0], "payee": f"p{key[1]}", "amount": amount}
        op = ("u" if after else "d") if before else "rc"[second > 5]
        messages += [shape(op, before, after, second // 4), *([None] if op == "d" else [])]
    reader = Reader(ReadOptions(fields=("source=payer,target=payee,weight=amount",)), print)
    graph = EvolvingGraph(directed=True, default_op=default_op)
    for batch in Edges([save(lines(messages), "log.jsonl")], reader, options=graph.options):
        apply_batch(graph, batch, reader.rejects)
    expected = {(str(row["payer"]), row["payee"], row["amount"]) for row in table.values()}
    assert {*zip(*graph.edges(), strict=True)} == expected
    assert not reader.rejects


def test_a_deletion_has_its_own_time_and_bad_messages_are_told(read, run, save):
    row = {"src": 1, "dst": 2, "created_at": START - 500, "weight": "heavy"}
    messages = [envelope("r", None, row, 0), envelope("d", row, None, 9), None]
    messages += [envelope("c", None, row | {"dst": [3]}, 10), envelope("d", None, None, 11)]
    path = save(lines(messages) + "{broken\n", "log.jsonl")
    for fields, first in (("weight=", START), ("weight=,time=created_at", START - 500)):
        rows = pl.concat(Edges([path], Reader(ReadOptions(fields=(fields,)), print)))
        assert rows.select("op", "time").rows() == [("add", first), ("delete", START + 9)]
    (nested, keyless, broken) = read("edges", [path], fields="weight=").rejects
    assert (nested[0], keyless[0], broken) == (4, 5, (6, "not a JSON event"))
    assert "REPLICA IDENTITY FULL" in keyless[1]
    said = run("embed", path, "--fields", "weight=", "--out", "v.txt")
    assert "messages that change no edge: 1" in said


@pytest.mark.parametrize(
    ("flag", "weights", "ops"),
    [
        ("__deleted", "strict", ["add", "delete"]),
        ("__deleted", "count", ["increment", "decrement"]),
        ("deleted", "strict", ["add", "add"]),
    ],
)
def test_a_flattened_deletion_in_a_table_is_no_add(read, flag, weights, ops):
    rows = pl.DataFrame({"source": [1, 1], "target": [2, 2], flag: [False, True]})
    rows.write_parquet(parquet := Path("log.parquet"))
    for content in (rows.write_csv(), [parquet]):
        assert [row[0] for row in read("edges", content, weights=weights).rows] == ops
