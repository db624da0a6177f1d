"""Makes every aiokafka client of this process give up on a broker that hangs.

A client waits 40 s for such a broker, and opens no other connection meanwhile. It copes well with
one that refuses connections, so a broker that is shunned here seems to do that.
"""

import asyncio
from typing import Any
from weakref import WeakSet

import aiokafka.client
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError

Address = tuple[str, int]

_shunned: set[Address] = set()
_opening: dict[asyncio.Timeout, Address] = {}
_open: WeakSet[Any] = WeakSet()


def shun(address: Address) -> None:
    """Break the connections to a broker, and refuse new ones until it is admitted again."""
    _shunned.add(address)
    for deadline, to in _opening.items():
        if to == address and not deadline.expired():
            deadline.reschedule(0)
    for connection in _open:
        if (connection.host, connection.port) == address and connection.connected():
            connection._writer.transport.abort()


def admit(address: Address) -> None:
    _shunned.discard(address)


async def _connect(host: str, port: int, **options: Any) -> Any:
    if (host, port) in _shunned:
        raise KafkaConnectionError(f"{host}:{port} does not answer")
    async with asyncio.timeout(None) as deadline:
        _opening[deadline] = host, port
        try:
            connection = await create_conn(host, port, **options)
        finally:
            del _opening[deadline]
    _open.add(connection)
    return connection


aiokafka.client.create_conn = _connect
