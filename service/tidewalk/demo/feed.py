"""Sending the simulations' events, and saying in the terminal what comes of them."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress

import orjson

from tidewalk.demo.simulation import TICK_SECONDS, simulations
from tidewalk.errors import TidewalkError
from tidewalk.graph.evolving import EvolvingGraph
from tidewalk.runtime.status import Status
from tidewalk.runtime.worker import Worker
from tidewalk.space.network import ProximityNetwork
from tidewalk.storage.kafka.client import Kafka
from tidewalk.storage.kafka.publisher import deliver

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
                messages = [orjson.dumps(event) for event in source.tick(time.time())]
                await deliver(producer, kafka.settings.input_topic(name), 0, messages)
            await asyncio.sleep(started + TICK_SECONDS - time.monotonic())


async def narrate(worker: Worker, say: Callable[[str], None]) -> None:
    """A line for each network: with its first results, and then every few seconds of input."""
    said: dict[str, Status] = {}
    while True:
        await asyncio.sleep(0.1)
        for network in list(worker.networks.values()):
            status, before = network.status, said.get(network.name)
            if before and (
                _age(status, before) < _REPORT_SECONDS or status.events == before.events
            ):
                continue
            if status.published.get("embeddings") or status.published.get("contacts"):
                with suppress(TidewalkError):  # it is not running, or too crowded for a snapshot
                    news = await network.ask(_graph_news if status.kind == "graph" else _space_news)
                    say(f"{status.name + ':':9}{_rate(status, before):>15} | {news}")
                    said[status.name] = status


def _age(status: Status, before: Status) -> float:
    return (status.reported_at or 0) - (before.reported_at or 0)


def _rate(status: Status, before: Status | None) -> str:
    if before is None:
        return f"{status.events:,} events"
    return f"{(status.events - before.events) / _age(status, before):,.0f} events/s"


def _graph_news(graph: EvolvingGraph) -> str:
    # A lone taxi belongs to no group, so its nearest would show nothing.
    nodes = [name for name in graph.vector_table()[0] if not name.startswith("taxi")]
    counts = f"{graph.node_count:,} embeddings, {graph.edge_count:,} edges"
    if not (nodes and (nearest := graph.similar(node := random.choice(nodes), 2))):
        return counts
    return f"{counts} | {node} is near {', '.join(str(other) for other, _ in nearest)}"


def _space_news(space: ProximityNetwork) -> str:
    now, leaders = space.snapshot(), space.leaders("degree", 1)
    counts = f"{now.contact_count:,} contacts, {now.component_count:,} components"
    if not leaders.rows:
        return counts
    return f"{counts} | {leaders['node'][0]} has most neighbours, {leaders['value'][0]:.0f}"
