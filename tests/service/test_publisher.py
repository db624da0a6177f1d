import asyncio

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from tidewalk.events.encode import Messages
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.publisher import fencing_publisher


def spoil_sequence(producer, name):
    """What aiokafka does after 2³¹ messages, where Kafka expects 0."""
    producer._txn_manager._sequence_numbers[TopicPartition(f"tidewalk.{name}.rejected", 0)] = -(
        2**31
    )


def spoil_id(producer, _):
    """As when the broker has expired the transactional id."""
    manager = producer._txn_manager
    manager._pid_and_epoch = type(manager._pid_and_epoch)(manager.producer_id + 10**6, 0)


@pytest.mark.parametrize("spoil", [spoil_sequence, spoil_id])
def test_a_worn_out_producer_fails_its_step_and_a_new_one_goes_on(site, spoil):
    name = site.graph()

    async def publish():
        async with Kafka(Settings.model_validate(site.settings)) as kafka:
            await kafka.create_topics(name)
            async with fencing_publisher(kafka, name) as publisher:
                await publisher.commit([Messages("rejected", [None], [b"1"])])
                spoil(publisher._producer, name)
                with pytest.raises(KafkaError):
                    await publisher.commit([Messages("rejected", [None], [b"2"])])
            async with fencing_publisher(kafka, name) as publisher:
                await publisher.commit([Messages("rejected", [None], [b"3"])])

    asyncio.run(publish())
    assert site.read(name, "rejected") == [1, 3]
