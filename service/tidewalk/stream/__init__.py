"""The service: Faust agents between Kafka topics, with their state in Redis and a journal."""
