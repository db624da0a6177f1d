"""Send two buses past each other: python produce_pings.py [KAFKA [NETWORK]]"""

import json
import sys
import time

from confluent_kafka import Producer


def main(kafka="localhost:9092", network="fleet"):
    now = int(time.time())
    events = [
        {"id": bus, "time": now + second, "lat": 43.7 + north * (second + 15), "lon": -79.4}
        for second in range(-30, 1, 10)
        for bus, north in (("bus-1", 0.0001), ("bus-2", -0.0001))  # degrees a second
    ]
    # The contact needs only the pings. Components and totals wait for devices that may be late,
    # so a stream that stops has to say that it is complete.
    events.append({"watermark": now + 1})

    producer = Producer({"bootstrap.servers": kafka, "enable.idempotence": True})
    outcomes = []
    # A message may hold an array of events, which is much faster than one message each.
    producer.produce(
        f"tidewalk.{network}.pings",
        json.dumps(events),
        on_delivery=lambda error, _: outcomes.append(error),
    )
    if producer.flush(30) or any(outcomes):
        sys.exit(f"the pings did not reach Kafka at {kafka}")


if __name__ == "__main__":
    main(*sys.argv[1:])
