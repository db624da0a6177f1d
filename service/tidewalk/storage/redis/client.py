"""Connects to Redis, and names a network's keys."""

from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tidewalk.core.tls import STRICTNESS
from tidewalk.errors import InputError, TidewalkError
from tidewalk.settings import Settings

_TIMEOUT_SECONDS = 5


def key(network: str, *parts: str) -> str:
    return ":".join(("tidewalk", network, *parts))


def why(error: Exception) -> str:
    """The cause of a failure, without the command that a pipeline quotes."""
    return str(error).rpartition("caused error: ")[2] or repr(error)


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
        options = client.connection_pool.connection_kwargs
        address = options.get("path") or f"{options.get('host')}:{options.get('port', 6379)}"
        if isinstance(error, redis.AuthenticationError):
            raise TidewalkError(f"Redis at {address} refuses the user or password") from None
        cause = str(error).rpartition(f"{address}. ")[2].rstrip(".")
        raise TidewalkError(f"cannot reach Redis at {address}: {cause}") from None
    return client
