"""Keep a LanceDB table in step with a graph's topic, and find likely links in it.

    python vector_store.py follow FOLDER [KAFKA [NETWORK]]     until Ctrl-C
    python vector_store.py suggest FOLDER NODE KIND [LINKED...]

The graph needs `link_vectors = true`. For a graph without kinds, KIND is "".
"""

import json
import sys
from contextlib import closing, suppress
from datetime import timedelta

import lancedb
import pyarrow as pa
from confluent_kafka import Consumer, KafkaException
from lancedb.expr import col

TABLE = "nodes"
BATCHES_BETWEEN_COMPACTIONS = 100


def follow(folder, kafka="localhost:9092", network="shop"):
    """Build the table anew at each start, since Kafka forgets deletions after a day."""
    database, table, batches = lancedb.connect(folder), None, 0
    settings = {
        "bootstrap.servers": kafka,
        "group.id": f"vector-store-{network}",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
    }
    with closing(Consumer(settings)) as consumer, suppress(KeyboardInterrupt):
        consumer.subscribe([f"tidewalk.{network}.embeddings"])
        while True:
            latest = latest_by_node(consumer.consume(5000, timeout=0.5))
            # Messages from before `link_vectors` was set are soon followed by new ones.
            rows = [as_row(message) for message in latest.values() if "query" in (message or ())]
            if rows and table is None:
                table = database.create_table(TABLE, schema=schema(rows[0]), mode="overwrite")
            if latest and table is not None:
                write(table, rows, deleted=[node for node in latest if not latest[node]])
                if (batches := batches + 1) % BATCHES_BETWEEN_COMPACTIONS == 0:
                    table.optimize(cleanup_older_than=timedelta(minutes=10))


def latest_by_node(records):
    """Return each node's last message, which is None if the node has been deleted."""
    for record in records:
        if record.error():
            raise KafkaException(record.error())
    return {record.key().decode(): json.loads(record.value() or "null") for record in records}


def as_row(message):
    kind, colon, _ = message["node"].partition(":")
    return {
        "node": message["node"],
        "kind": kind if colon else "",
        "query": message["query"],
        # A node without edges can still ask, but is suggested to nobody.
        "has_edges": message["candidate"] is not None,
        "candidate": message["candidate"] or [0.0] * len(message["query"]),
    }


def schema(row):
    text, vector = pa.string(), pa.list_(pa.float32(), len(row["query"]))
    return pa.schema(
        {"node": text, "kind": text, "query": vector, "has_edges": pa.bool_(), "candidate": vector}
    )


def write(table, rows, deleted):
    if deleted:
        table.delete(col("node").isin(deleted))
    if rows:
        upsert = table.merge_insert("node").when_matched_update_all().when_not_matched_insert_all()
        upsert.execute(pa.Table.from_pylist(rows, table.schema))


def suggest(folder, node, kind, *linked):
    """Return the ten likeliest links of a node, but for those that it has already."""
    table = lancedb.connect(folder).open_table(TABLE)
    own = table.search().where(col("node") == node).select(["query"]).to_list()
    if not own:
        raise KeyError(f"the store has no node {node!r}")
    eligible = col("has_edges") & (col("kind") == kind) & ~col("node").isin([node, *linked])
    search = table.search(own[0]["query"], vector_column_name="candidate").distance_type("dot")
    found = search.where(eligible).select(["node", "_distance"]).limit(10).to_list()
    return [(row["node"], 1 - row["_distance"]) for row in found]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["follow", _, *_]:
            follow(*sys.argv[2:])
        case ["suggest", _, _, _, *_]:
            try:
                for node, score in suggest(*sys.argv[2:]):
                    print(f"{score:.3f} {node}")
            except KeyError as error:
                sys.exit(error.args[0])
        case _:
            sys.exit(__doc__)
