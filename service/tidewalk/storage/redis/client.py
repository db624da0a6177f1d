"""Connects to Redis, and names a network's keys."""

from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import OutOfMemoryError, ReadOnlyError
from redis.retry import Retry

from tidewalk.core.tls import STRICTNESS
from tidewalk.errors import InputError, TidewalkError
from tidewalk.settings.worker import Settings

_TIMEOUT_SECONDS = 5


class RedisTrouble(TidewalkError):
    """Redis cannot be used, for a cause that `trouble_of` has put into words."""


def key(network: str, *parts: str) -> str:
    return ":".join(("tidewalk", network, *parts))


def why(error: Exception) -> str:
    """The cause of a failure, without the command that a pipeline quotes."""
    return str(error).rpartition("caused error: ")[2] or repr(error)


def trouble_of(client: Any, error: Exception) -> str:
    """Say in a sentence what is wrong with Redis, and how to put it right if that is known."""
    address = _address_of(client)
    match error:
        case OutOfMemoryError():
            return "Redis is full; raise its maxmemory"
        case ReadOnlyError():
            return "Redis is a read-only replica; name the primary in `redis`"
        case redis.AuthenticationError():
            return f"Redis at {address} refuses the user or password"
        case redis.TimeoutError():
            return f"Redis at {address} does not answer"
        case redis.ConnectionError():
            cause = str(error).rpartition(f"{address}. ")[2].rstrip(".")
            return f"cannot reach Redis at {address}: {cause}"
    return f"Redis at {address} fails: {why(error)}"


def _address_of(client: Any) -> str:
    options = client.connection_pool.connection_kwargs
    return options.get("path") or f"{options.get('host')}:{options.get('port', 6379)}"


def connect(settings: Settings) -> Any:
    """Return a client that has reached Redis. Its calls block, so use it from threads."""
    url = settings.redis.get_secret_value()
    tls = {"ssl_exclude_verify_flags": [STRICTNESS]} if url.startswith("rediss:") else {}
    try:
        client = redis.Redis.from_url(
            url,
            **tls,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 1),
        )
        client.ping()
    except (ValueError, TypeError):
        raise InputError("wrong setting: redis should be redis://HOST:PORT") from None
    except redis.RedisError as error:
        raise RedisTrouble(trouble_of(client, error)) from None
    return client
