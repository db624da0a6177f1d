"""Print a topic's results until Ctrl-C: python consume.py [KAFKA [NETWORK [SUFFIX]]]"""

import json
import sys
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaException


def main(kafka="localhost:9092", network="social", suffix="embeddings"):
    settings = {
        "bootstrap.servers": kafka,
        "group.id": f"example-{network}-{suffix}",
        "auto.offset.reset": "earliest",
        # Otherwise a step that a worker never finished would show, and then show again.
        "isolation.level": "read_committed",
    }
    with closing(Consumer(settings)) as consumer, suppress(KeyboardInterrupt):
        consumer.subscribe([f"tidewalk.{network}.{suffix}"])
        while True:
            if (message := consumer.poll(0.5)) is None:
                continue
            if message.error():
                raise KafkaException(message.error())
            if value := message.value():
                print(json.loads(value), flush=True)
            else:  # on embeddings and centrality, this is how a node is deleted
                print("deleted:", message.key().decode(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
