"""Asks all shards of a network the same question."""

import asyncio
from collections.abc import Awaitable
from typing import Any

import orjson

from tidewalk.web.questions import Question, in_thread, to_json
from tidewalk.web.relay import Reply

_OK, _NOT_FOUND, _UNAVAILABLE = 200, 404, 503


async def whole_reply(question: Question, asked: Any, asking: dict[int, Awaitable[Reply]]) -> Reply:
    """Return the reply for the whole network, given each shard's by its number."""
    tasks = {shard: asyncio.ensure_future(reply) for shard, reply in asking.items()}
    try:
        for finished in asyncio.as_completed(tasks.values()):
            # The others may be in a long step, and do not have the node.
            if (reply := await finished).status == _OK and not question.combine:
                return reply
    finally:
        for task in tasks.values():
            task.cancel()
    replies = {shard: task.result() for shard, task in tasks.items()}
    bodies = [reply.body for reply in replies.values() if reply.status == _OK]
    spared = {_OK, _NOT_FOUND} if bodies else {_NOT_FOUND}
    if bodies and not question.needs_every_shard:
        spared.add(_UNAVAILABLE)
    for shard, reply in replies.items():
        if reply.status not in spared:
            return _from_shard(shard, reply) if reply.status == _UNAVAILABLE else reply
    if not (bodies and (combine := question.combine)):
        # Of the shards that lack a node's vector, one may know the node and so say more.
        return max(replies.values(), key=lambda reply: len(reply.body))
    missing = [shard for shard, reply in replies.items() if reply.status == _UNAVAILABLE]
    answer = await in_thread(lambda: combine(list(map(orjson.loads, bodies)), asked))
    return Reply(_OK, to_json(answer | {"missing_shards": missing} if missing else answer))


def _from_shard(shard: int, reply: Reply) -> Reply:
    reason = f"shard {shard} cannot answer: {orjson.loads(reply.body)['error']}"
    return Reply(reply.status, to_json({"error": reason}))
