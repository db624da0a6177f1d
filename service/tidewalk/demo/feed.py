"""Sending the simulations' events, and saying in the terminal what comes of them."""

import asyncio
import time
from collections.abc import Callable

import orjson

from tidewalk.demo.simulation import TICK_SECONDS, simulations
from tidewalk.stream.kafka import Kafka
from tidewalk.stream.publisher import deliver
from tidewalk.stream.status import Status
from tidewalk.stream.worker import Worker

_REPORT_SECONDS = 5


async def feed(kafka: Kafka, worker: Worker) -> None:
    sources = simulations()
    # The broker keeps little, so nothing is sent until it will be read.
    while not worker.joined:
        await asyncio.sleep(0.05)
    async with kafka.producer() as producer:
        while True:
            started = time.monotonic()
            for name, source in sources.items():
                messages = [(None, orjson.dumps(event)) for event in source.tick()]
                await deliver(producer, kafka.settings.input_topic(name), 0, messages)
            await asyncio.sleep(started + TICK_SECONDS - time.monotonic())


async def narrate(worker: Worker, say: Callable[[str], None]) -> None:
    """A line for each network: with its first results, and every few seconds after."""
    said: dict[str, Status] = {}
    while True:
        await asyncio.sleep(0.1)
        for status in (network.status for network in worker.networks.values()):
            before = said.get(status.name)
            if before and _age(status, before) < _REPORT_SECONDS:
                continue
            if status.published.get("embeddings") or status.published.get("contacts"):
                say(_line(status, before))
                said[status.name] = status


def _age(status: Status, before: Status) -> float:
    return (status.reported_at or 0) - (before.reported_at or 0)


def _line(status: Status, before: Status | None) -> str:
    rate = f" ({(status.events - before.events) / _age(status, before):,.0f}/s)" if before else ""
    published = ", ".join(f"{count:,} {name}" for name, count in status.published.items() if count)
    return f"{status.name}: {status.events:,} events in{rate}; published {published}"
