"""Creates a network's topics, and sees that they have the settings that keep their data."""

import asyncio
import logging
from collections.abc import Mapping
from typing import NamedTuple

from aiokafka.errors import InvalidReplicationFactorError, KafkaError, TopicAlreadyExistsError

from tidewalk.core.shards import Shard
from tidewalk.errors import TidewalkError
from tidewalk.settings.worker import COMPACTED, Settings, topic_name
from tidewalk.storage.kafka.internals import admin
from tidewalk.storage.kafka.internals.admin import TopicSettings
from tidewalk.storage.kafka.internals.cluster import REQUEST_SECONDS, Cluster


class Need(NamedTuple):
    settings: Mapping[str, str]  # without which a topic would lose what it holds
    partitions: int = 1  # if it has to be created


Needs = Mapping[str, Need]

_REPLICAS = 3
_NEEDED = {suffix: {"cleanup.policy": "compact"} for suffix in COMPACTED} | {
    "journal": {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
}
# Disk is freed, and a compacted topic cleaned, a whole segment at a time.
_OPTIONAL = {"segment.bytes": str(64 * 2**20)}

log = logging.getLogger(__name__)


def own_topics(settings: Settings, name: str) -> Needs:
    """Those of a network, or those that one of its shards uses."""
    shard = Shard.named(name)
    network = settings.network(shard.network)
    needs = {topic_name(name, suffix): Need(_NEEDED.get(suffix, {})) for suffix in network.outputs}
    for each in [shard] if shard.is_part else settings.shards(name):
        needs[topic_name(each.name, "journal")] = Need(_NEEDED["journal"])
    if (topic := settings.input_topic(shard.network)) == topic_name(name, network.INPUT):
        needs[topic] = Need({}, network.shards)
    return needs


async def prepare_topics(cluster: Cluster, needs: Needs, told: set[str]) -> dict[str, int]:
    """Create the missing topics and correct the others. Returns their `max.message.bytes`.

    `told` has the warnings that need not be logged again.
    """
    unseen = sorted(needs.keys() - await cluster.existing(list(needs)))
    if missing := {topic: needs[topic] for topic in unseen if not await cluster.describe(topic)}:
        await _create(cluster, missing)
    settings = await admin.read_settings(cluster, list(needs))
    for topic, found in settings.items():
        warning = await _correct(cluster, topic, needs[topic].settings, found)
        if warning and warning not in told:
            told.add(warning)
            log.warning("%s", warning)
    return limits_in(settings)


def limits_in(settings: Mapping[str, TopicSettings]) -> dict[str, int]:
    limits = {topic: found.in_force.get("max.message.bytes") for topic, found in settings.items()}
    return {topic: int(limit) for topic, limit in limits.items() if limit}


async def _create(cluster: Cluster, needs: Needs) -> None:
    # Only Kafka knows how many brokers are away for the moment, so it is asked for the most first.
    replicas, optional, left = _REPLICAS, _OPTIONAL, needs
    while True:
        wanted = {
            topic: (partitions, needed and {**needed, **optional})
            for topic, (needed, partitions) in left.items()
        }
        refusals = await admin.create_topics(cluster, wanted, replicas)
        left = {
            topic: needs[topic]
            for topic, refusal in refusals.items()
            if refusal.error is not TopicAlreadyExistsError
        }
        if not left:
            break
        error, explanation = refusals[topic := min(left)]
        too_many = error is InvalidReplicationFactorError
        if too_many and replicas > await _least_replicas(cluster):
            replicas -= 1
        elif optional and needs[topic].settings and not too_many:
            log.info("%s is tried without %s: %s", topic, *optional, explanation)
            optional = {}
        else:
            raise TidewalkError(f"cannot create {topic}: {explanation}")
    async with asyncio.timeout(REQUEST_SECONDS):
        for topic in needs:
            while not await cluster.describe(topic):
                await asyncio.sleep(0.05)


async def _least_replicas(cluster: Cluster) -> int:
    """As many as Kafka's own topic of offsets has, which shows the size of the whole cluster."""
    try:
        offsets = await cluster.describe("__consumer_offsets")
    except KafkaError:  # this client may not look at it
        return 1
    return offsets.replicas if offsets else 1


async def _correct(
    cluster: Cluster, topic: str, needed: Mapping[str, str], found: TopicSettings
) -> str | None:
    """Give a topic the settings that it needs. Returns a warning for its operator, or None."""
    wrong = {name: value for name, value in needed.items() if found.in_force.get(name) != value}
    if not wrong:
        return None
    policy = found.in_force.get("cleanup.policy", "")
    if needed["cleanup.policy"] == "compact" and "compact" in policy:
        return (
            f"{topic} has cleanup.policy={policy}, which is left as it is, "
            "so a row that does not change within its retention is lost"
        )
    changes = ", ".join(f"{name}={value}" for name, value in wrong.items())
    for optional in (_OPTIONAL, {}):
        refusal = await admin.replace_settings(cluster, topic, {**optional, **found.own, **needed})
        if not refusal:
            return f"{topic} has been given {changes}, without which it would lose data"
    raise TidewalkError(f"cannot set {changes} on {topic}: {refusal and refusal.explanation}")
