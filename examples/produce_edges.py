"""Send changes to a graph: python produce_edges.py [KAFKA [NETWORK]]"""

import json
import sys

from confluent_kafka import Producer


def main(kafka="localhost:9092", network="social"):
    events = [
        {"source": "a", "target": "b"},
        {"source": "b", "target": "c", "weight": 2},
        {"source": "c", "target": "d"},
        {"op": "increment", "source": "a", "target": "c", "weight": 0.5},
        {"op": "delete_node", "node": "d"},
    ]
    # Idempotence keeps the order through retries, and the order of changes matters.
    producer = Producer({"bootstrap.servers": kafka, "enable.idempotence": True})
    outcomes = []
    for event in events:
        producer.produce(
            f"tidewalk.{network}.edges",
            json.dumps(event),
            on_delivery=lambda error, _: outcomes.append(error),
        )
    if producer.flush(30) or any(outcomes):
        sys.exit(f"not every change reached Kafka at {kafka}")


if __name__ == "__main__":
    main(*sys.argv[1:])
