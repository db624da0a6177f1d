"""Where the service keeps things: Kafka topics, each network's journal, and Redis."""
