"""Graphs with a window, a table or a file to start from, through real Kafka and a kill."""

import json
import os
import re
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.events.test_debezium import FIELDS, edges_in, envelope, table_history
from tests.recipes import block
from tests.web.client import get, ranking

ROOT = Path(__file__).parents[2]
DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2}
COLUMNS = {"id": "int", "payer": "long", "payee": ["null", "long"], "amount": DECIMAL}


def record(name, **fields):
    fields = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": fields}


ENVELOPE = record(
    "Envelope",
    before=["null", record("Value", **COLUMNS)],
    after=["null", "Value"],
    source=record("Source", table="string", ts_ms="long"),
    op="string",
)


def declare_recipe(site, page):
    ((name, options),) = tomllib.loads(block(page, "toml"))["graphs"].items()
    topic = f"{options['input_topic']}-{site.settings['kafka_group']}"
    site.create_topic(topic)
    return site.graph(name, **options | {"input_topic": topic})


def send_by_key(site, name, keyed_values):
    producer = site.producer()
    for key, value in keyed_values:
        producer.produce(site.input_topic(name), value, str(key))
    assert producer.flush(60) == 0


def edges_of(site, worker, name):
    """The edges out of each node that has a vector on the topic."""
    path = f"/api/graphs/{name}/neighbours"
    return {
        (node, other): weight
        for node in site.latest(name, "embeddings")
        for other, weight in ranking(get(worker.url, path, node=node, count=1000).json).items()
    }


@pytest.fixture
def ratings(request):
    """bitcoin_otc, or without the public data a stream of its size."""
    if os.environ.get("TIDEWALK_DATA"):
        folder = request.getfixturevalue("data_folder")
        return pl.read_csv(folder / "graphs/bitcoin_otc/edges.csv").drop("weight")
    row = np.arange(35_000)
    return pl.DataFrame({"source": row // 7, "target": 9000 + row % 50, "time": 1.3e9 + row * 4000})


def test_the_sliding_window_in_python_prints_what_its_page_shows(capsys):
    exec(code := block("sliding-window.md", "python"), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"  # (.*)", code)


def test_windows_tables_and_files_come_through_a_kill(site, registry, ratings):
    framed = registry.avro_writer(ENVELOPE)
    site.configure(schema_registry=registry.url)
    payments = declare_recipe(site, "sliding-window.md")
    follows = declare_recipe(site, "database-table.md")
    otc = site.graph("otc", directed=True, expire_after="30d", default_op="increment")
    table_options = {"format": "debezium", "directed": True}
    avro = site.graph("avro", **table_options, fields=FIELDS, default_op="increment")
    (seed := site.folder / "seed.csv").write_text("src,dst\n1,2\n7,8\n")
    fields = {"source": "src", "target": "dst"}
    seeded = site.graph("seeded", **table_options, fields=fields, start_from=seed.name)
    for name in (otc, avro):
        site.create_topic(site.input_topic(name), 3)

    messages = [(each["source"], json.dumps(each)) for each in ratings.iter_rows(named=True)]
    messages.insert(20_000, (0, json.dumps({"source": "wrong", "target": 0, "time": 4e9})))
    changes, table = table_history(1, 200, one_row_an_edge=False)
    rows = []
    for op, before, after in changes:
        key = (after or before)["id"]
        rows += [(key, framed(envelope(op, before, after)))]
        rows += [(key, None)] * (op == "d")
    send_by_key(site, otc, messages[:30_000])
    send_by_key(site, avro, rows[:100])
    first = site.start()
    site.wait(lambda: all(site.status(name).get("steps") for name in (otc, avro, seeded)))
    first.kill()

    seed.unlink()
    send_by_key(site, otc, messages[30_000:])
    send_by_key(site, avro, rows[100:])
    site.send(follows, map(json.loads, block("database-table.md", "json").splitlines()))
    site.send(seeded, (ROOT / "tests/files/cases/debezium.jsonl").read_bytes().splitlines())
    exec(block("sliding-window.md", "python"), names := {})
    assert json.loads(block("sliding-window.md", "json")) == names["payments"].row(-1, named=True)
    site.send(payments, names["payments"].iter_rows(named=True))
    second = site.start()
    counts = {otc: len(messages), avro: len(rows), follows: 6, seeded: 4, payments: 5}
    for name, count in counts.items():
        site.wait(lambda name=name, n=count: sum(site.status(name).get("offsets") or ()) == n)
        site.wait_status(name, busy=False)
        assert site.read(name, "rejected") == []

    window = ratings.filter(pl.col("time") > ratings["time"].max() - 30 * 86_400).cast(str)
    assert edges_of(site, second, otc) == dict.fromkeys(window["source", "target"].rows(), 1)
    for suffix in ("embeddings", "centrality"):
        assert site.latest(otc, suffix).keys() == {*window["source"], *window["target"]}
    assert edges_of(site, second, avro) == edges_in(table)
    assert edges_of(site, second, follows).keys() == {("1", "4"), ("3", "1")}
    assert edges_of(site, second, seeded).keys() == {("2", "3"), ("3", "1"), ("7", "8")}
    in_python = names["graph"]
    assert edges_of(site, second, payments) == pytest.approx(
        {(a, b): weight for a in in_python.nodes() for b, weight in in_python.neighbours(a)}
    )

    seed.write_text("src,dst\n5,6\n")
    assert "with seed.csv, which its next worker must have" in site.run(
        "reset", seeded, "-y", "--from-now"
    )
    site.wait(lambda: site.latest(seeded, "embeddings").keys() == {"5", "6"})
