"""Passes a question to the worker that owns its network, through Redis channels.

Redis says how many heard a message, so a question to a worker that has gone fails at once.
"""

import asyncio
import logging
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
from redis import RedisError
from redis.asyncio import Redis

from tidewalk.core.shards import Shard
from tidewalk.runtime.network import NotRunning
from tidewalk.runtime.status import read_statuses
from tidewalk.runtime.worker import Worker
from tidewalk.storage.redis.client import RedisTrouble, key

FORMAT = "relay-1"
_CHECK_SECONDS = 2.0
_PING_SECONDS = 20

log = logging.getLogger(__name__)


class Inquiry(NamedTuple):
    network: str  # or the name of one of its shards
    question: str
    parameters: dict[str, str]


class Reply(NamedTuple):
    status: int
    body: bytes


class Relay:
    def __init__(self, worker: Worker, answer_here: Callable[[Inquiry], Awaitable[Reply]]) -> None:
        self._worker, self._answer_here = worker, answer_here
        self._client: Any = Redis.from_url(
            worker.settings.redis.get_secret_value(), socket_connect_timeout=5, socket_timeout=5
        )
        self._inbox = key("", FORMAT, uuid.uuid4().hex)
        self._awaited: dict[bytes, asyncio.Future[Reply]] = {}
        self._answering: dict[str, asyncio.Task[None]] = {}

    async def ask(self, inquiry: Inquiry) -> Reply:
        """Wait for the owner's reply for as long as it takes, or raise NotRunning if it goes."""
        try:
            return await self._worker.reporter.unless_unreachable(lambda: self._ask(inquiry))
        except RedisTrouble as trouble:
            raise _out_of_reach(inquiry.network, str(trouble)) from None

    async def _ask(self, inquiry: Inquiry) -> Reply:
        owner = await self._owner(inquiry.network)
        channel, ticket = _channel(inquiry.network, owner), uuid.uuid4().hex
        reply = self._awaited[ticket.encode()] = asyncio.Future[Reply]()
        letter = {"ticket": ticket, "inbox": self._inbox, "inquiry": list(inquiry)}
        try:
            # Repeating the letter shows that the owner is still there, and makes up for a lost one.
            while await self._client.publish(channel, orjson.dumps(letter)):
                await asyncio.wait([reply], timeout=_CHECK_SECONDS)
                if reply.done():
                    return reply.result()
                if owner != await self._owner(inquiry.network):
                    break
            raise NotRunning(f"the worker that ran {inquiry.network} does not answer")
        except asyncio.CancelledError:
            with suppress(RedisError):
                await self._client.publish(channel, orjson.dumps({"ticket": ticket}))
            raise
        finally:
            del self._awaited[ticket.encode()]

    async def _owner(self, name: str) -> str:
        worker, shards = self._worker, [Shard.named(name)]
        (found,) = await worker.reporter.read(read_statuses, worker.redis, worker.settings, shards)
        if found.owner:
            return found.owner
        survey, trouble = await worker.reporter.survey(shards)  # which costs more, and says why
        if not (found := survey.statuses[name]).owner:
            if trouble:
                raise _out_of_reach(name, trouble)
            raise NotRunning(f"no worker runs {name} now; {found.reason}")
        return found.owner

    async def listen(self) -> None:
        """Receive other workers' questions and replies, until cancelled."""
        try:
            while True:
                try:
                    await self._receive()
                except (RedisError, OSError) as error:
                    log.debug("no questions from other workers while Redis fails: %s", error)
                    await asyncio.sleep(_CHECK_SECONDS)
        finally:
            await self._client.aclose()

    async def _receive(self) -> None:
        worker = self._worker
        channels = [_channel(each.name, worker.name) for each in worker.settings.all_shards]
        async with self._client.pubsub() as subscriber:
            await subscriber.subscribe(self._inbox, *channels)
            while True:
                message = await subscriber.get_message(timeout=_PING_SECONDS)
                if message is None:
                    await subscriber.ping()  # keeps the connection open, or finds it broken
                elif message["type"] == "message" and message["channel"] == self._inbox.encode():
                    self._take_reply(message["data"])
                elif message["type"] == "message":
                    self._take_letter(orjson.loads(message["data"]))

    def _take_reply(self, message: bytes) -> None:
        ticket, code, body = message.split(b" ", 2)
        if (reply := self._awaited.get(ticket)) and not reply.done():
            reply.set_result(Reply(int(code), body))

    def _take_letter(self, letter: dict[str, Any]) -> None:
        """Start answering a relayed question, or cancel that if the message has only its ticket."""
        ticket = letter["ticket"]
        if "inquiry" in letter and ticket not in self._answering:
            task = self._answering[ticket] = asyncio.create_task(self._answer(letter))
            task.add_done_callback(lambda _: self._answering.pop(ticket))
        elif "inquiry" not in letter and ticket in self._answering:
            self._answering[ticket].cancel()

    async def _answer(self, letter: dict[str, Any]) -> None:
        reply = await self._answer_here(Inquiry(*letter["inquiry"]))
        message = b"%b %d %b" % (letter["ticket"].encode(), *reply)
        try:
            await self._client.publish(letter["inbox"], message)
        except RedisError as error:
            log.debug("a reply is lost, so its question will come again: %s", error)


def _out_of_reach(name: str, trouble: str) -> NotRunning:
    return NotRunning(f"this worker reaches the owner of {name} only through Redis: {trouble}")


def _channel(network: str, owner: str) -> str:
    return key(network, FORMAT, owner)
