"""Keeps track of which brokers answer, and puts questions to those that do."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import (
    KafkaConnectionError,
    KafkaError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    for_code,
)

from tidewalk.core.shards import Shard
from tidewalk.storage.kafka.internals.connections import Address, admit, shun
from tidewalk.storage.kafka.internals.metadata import MetadataRequest, TopicMetadata

REQUEST_SECONDS = 10
_ROUND_SECONDS = 1.0
# Rounds are counted and not seconds, so that a pause of this process blames no broker.
_SILENT_ROUNDS = 3
_HEDGE_SECONDS = 0.5


class Cluster:
    """A request that cannot be delivered raises KafkaConnectionError, from its cause."""

    def __init__(self, seeds: str, options: Mapping[str, Any]) -> None:
        self._options = {**options, "request_timeout_ms": REQUEST_SECONDS * 1000}
        self._seeds = [(host, port) for host, port, _ in collect_hosts(seeds)]
        self._brokers: dict[int, Address] = {}
        self._controller = -1
        self._leaders: dict[str, tuple[int, ...]] = {}  # of the topics that were described
        self._preferred: Address | None = None
        # A broker answers a connection's requests in order, so each kind of request has its own.
        self._connections: dict[tuple[Address, int], Any] = {}
        self._locks: dict[tuple[Address, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._missed: Counter[Address] = Counter()  # rounds, since each broker last answered
        self._tasks: set[asyncio.Task[Any]] = set()

    async def connect(self) -> None:
        self._note_brokers(await self.ask_any(MetadataRequest()))
        self._start(self._watch())

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for connection in self._connections.values():
            connection.close()
        for address in self._missed:
            admit(address)

    @property
    def addresses(self) -> list[str]:
        """Of the cluster's present brokers, from which a new client can start."""
        return [_spelled(address) for address in self._brokers.values()]

    @property
    def silent(self) -> list[str]:
        """The addresses of the brokers that have stopped answering."""
        return [_spelled(each) for each in self._brokers.values() if self._is_silent(each)]

    def unreachable_partitions(self, topic: str, shard: Shard) -> list[int]:
        """Those without a leader that answers, as of when the topic was last described."""
        leaders = self._leaders.get(topic, ())
        own = {index: self._brokers.get(leaders[index]) for index in shard.partitions(len(leaders))}
        return [index for index, at in own.items() if not at or self._is_silent(at)]

    async def describe(self, topic: str, create: bool = False) -> TopicMetadata | None:
        """Ask about a topic, bypassing any cache. Returns None if it does not exist."""
        response = await self.ask_any(MetadataRequest(topic, create=create))
        self._note_brokers(response)
        ((error, _, topic_id, _, partitions, *_),) = response.topics
        if error == UnknownTopicOrPartitionError.errno:
            return None
        if error:
            raise for_code(error)(topic)
        leaders = {index: leader for _, index, leader, *_ in partitions}
        self._leaders[topic] = tuple(leaders[index] for index in sorted(leaders))
        replicas = max((len(each[4]) for each in partitions), default=1)
        return TopicMetadata(topic_id.hex(), len(partitions), self._leaders[topic], replicas)

    async def existing(self, topics: Sequence[str]) -> set[str]:
        """Return those of these topics that exist, and that this client may look at."""
        response = await self.ask_any(MetadataRequest(*topics))
        absent = UnknownTopicOrPartitionError.errno, TopicAuthorizationFailedError.errno
        return {name for error, name, *_ in response.topics if error not in absent}

    async def ask_controller(self, request: Any) -> Any:
        """Without ZooKeeper any broker passes the request on, and Kafka names one at random."""
        address = self._brokers.get(self._controller)
        if address and not self._missed[address]:
            return await self._ask(address, request)
        return await self.ask_any(request)

    async def ask_broker(self, broker: int, request: Any) -> Any:
        address = self._brokers.get(broker)
        if not address or self._is_silent(address):
            raise KafkaConnectionError(f"broker {broker} does not answer")
        return await self._ask(address, request)

    async def ask_any(self, request: Any) -> Any:
        """Ask the broker that answered last, and one more whenever none answers at once."""
        brokers = sorted(
            self._brokers.values(), key=lambda each: (self._missed[each], each != self._preferred)
        )
        untried = list(dict.fromkeys([*brokers, *self._seeds]))
        asked: dict[asyncio.Task[Any], Address] = {}
        failures: list[BaseException] = []
        try:
            while untried or asked:
                if untried:
                    address = untried.pop(0)
                    asked[self._start(self._ask(address, request))] = address
                patience = _HEDGE_SECONDS if untried else None
                done, _ = await asyncio.wait(asked, timeout=patience, return_when="FIRST_COMPLETED")
                for task in done:
                    address = asked.pop(task)
                    if not (failure := task.exception()):
                        self._preferred = address
                        return task.result()
                    failures.append(failure)
            # A broker that refuses says more than one that is away.
            raise min(
                failures, key=lambda failure: type(failure.__cause__) is ConnectionRefusedError
            )
        finally:
            for task in asked:
                task.cancel()

    async def _ask(self, address: Address, request: Any) -> Any:
        key = address, request.API_KEY
        async with self._locks[key]:
            try:
                # A broker closes a connection that is idle, or whose sign-in has expired.
                with suppress(KeyError, KafkaConnectionError):
                    return await self._connections[key].send(request)
                self._connections[key] = await create_conn(*address, **self._options)
                return await self._connections[key].send(request)
            except (KafkaError, OSError) as error:
                if connection := self._connections.pop(key, None):
                    connection.close()
                cause = " ".join(map(str, error.args[-1:])) or "no answer"
                raise KafkaConnectionError(f"{_spelled(address)}: {cause}") from error

    async def _watch(self) -> None:
        """Ask every broker who is in the cluster, round after round, and shun those that hang."""
        probes: dict[Address, asyncio.Task[Any]] = {}
        outrun: Counter[Address] = Counter()  # rounds in which others answered, and it did not
        while True:
            # Every broker may have a new address, which only the seeds would know.
            lost = len(self.silent) == len(self._brokers)
            for address in {*self._brokers.values(), *(self._seeds if lost else ())}:
                if address not in probes:
                    probes[address] = self._start(self._ask(address, MetadataRequest()))
            await asyncio.sleep(_ROUND_SECONDS)
            done = {each: probes.pop(each) for each in list(probes) if probes[each].done()}
            answers = {each: task.result() for each, task in done.items() if not task.exception()}
            # One that has just come back may not know the present.
            for address in sorted(answers, key=lambda each: -self._missed[each]):
                self._note_brokers(answers[address])
                self._missed[address] = outrun[address] = 0
                admit(address)
            for address in {*done, *probes} - answers.keys():
                self._missed[address] += 1
                outrun[address] += bool(answers)
                if outrun[address] >= _SILENT_ROUNDS:
                    shun(address)

    def _is_silent(self, address: Address) -> bool:
        return self._missed[address] >= _SILENT_ROUNDS

    def _note_brokers(self, response: Any) -> None:
        if response.brokers:
            self._brokers = {number: (host, port) for number, host, port, *_ in response.brokers}
            self._controller = response.controller

    def _start(self, work: Any) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # asyncio would log one that nobody has looked at


def _spelled(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
