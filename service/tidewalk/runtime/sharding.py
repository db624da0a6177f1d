"""Keeps a network from going on under another number of shards than its state was made with."""

from aiokafka.errors import KafkaError

from tidewalk.core.shards import MAX_SHARDS, Shard
from tidewalk.errors import Halt, TidewalkError
from tidewalk.settings.worker import topic_name
from tidewalk.storage.kafka.client import Kafka


async def former_counts(kafka: Kafka, network: str) -> list[int]:
    """Return the numbers of shards, other than that in the settings, for which journals exist."""
    counts = set(range(1, MAX_SHARDS + 1)) - {kafka.settings.network(network).shards}
    firsts = {topic_name(Shard(network, 0, count).name, "journal"): count for count in counts}
    return sorted(firsts[topic] for topic in await kafka.existing(list(firsts)))


async def require_same_count(kafka: Kafka, network: str) -> None:
    """New shards would read the input again from its start, and publish everything twice."""
    try:
        counts = await former_counts(kafka, network)
    except KafkaError as error:
        raise TidewalkError(f"Kafka fails: {error}") from None
    if counts:
        raise Halt(
            f"{network} has stored state with shards = {counts[0]}, which cannot become "
            f"{kafka.settings.network(network).shards}; set it back, give the network a new name, "
            f"or stop its workers and run `tidewalk reset {network}`"
        )
