"""`tidewalk skip`."""

from typing import TYPE_CHECKING

import click

from tidewalk.cli.options import with_settings

if TYPE_CHECKING:
    from tidewalk.settings import Settings


@click.command()
@click.argument("network")
@with_settings
def skip(settings: "Settings", network: str) -> None:
    """Let a halted network go on past what stopped it.

    The messages that it stopped at go to the rejected topic.
    """
    import asyncio

    from tidewalk.core.clock import SYSTEM_CLOCK
    from tidewalk.runtime import commands
    from tidewalk.storage.redis.client import connect

    halted = asyncio.run(commands.skip(settings, connect(settings), network, SYSTEM_CLOCK))
    click.echo(f"{network} goes on past this: {str(halted.reason).partition(';')[0]}")
