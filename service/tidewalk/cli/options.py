"""The flags that every command on Kafka and Redis takes."""

import functools
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

_FLAGS = ("kafka", "redis", "http_host", "http_port", "log_format")


def require_unix() -> None:
    """For the commands that run a worker, which needs Unix's signals and sockets."""
    if platform.system() == "Windows":
        raise click.ClickException(
            "a worker needs Linux or macOS; on Windows, run it in WSL or in the container image. "
            "The commands on files and the Python API work here"
        )


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the flags that are settings by one argument, `settings`."""

    @click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        envvar="TIDEWALK_CONFIG",
        help="The settings file.  [default: tidewalk.toml]",
    )
    @click.option("--kafka", metavar="HOST:PORT", help="The Kafka brokers.")
    @click.option("--redis", metavar="URL", help="The Redis server.")
    @functools.wraps(command)
    def with_flags(config: Path | None, **arguments: Any) -> None:
        from aiokafka.errors import KafkaError
        from redis import RedisError

        from tidewalk.settings.loading import load_settings

        flags = {name: arguments.pop(name, None) for name in _FLAGS}
        try:
            command(settings=load_settings(config, **flags), **arguments)
        except KafkaError as error:
            from tidewalk.storage.kafka.client import plainly

            raise click.ClickException(f"Kafka fails: {plainly(error)}") from error
        except RedisError as error:
            raise click.ClickException(f"Redis fails: {error}") from error

    return with_flags
