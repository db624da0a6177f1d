"""`tidewalk reset`."""

from typing import TYPE_CHECKING

import click

from tidewalk.cli.options import with_settings

if TYPE_CHECKING:
    from tidewalk.settings import Settings


@click.command()
@click.argument("network")
@click.option("--from-now", is_flag=True, help="Pass over the input that the topic holds now.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@with_settings
def reset(settings: "Settings", network: str, from_now: bool, yes: bool) -> None:
    """Forget a network's state, and start it again.

    Its compacted topics are emptied. Events already published stay on their topics.
    """
    import asyncio

    from tidewalk.core.clock import SYSTEM_CLOCK
    from tidewalk.runtime import commands
    from tidewalk.storage.redis.client import connect

    topic, client = settings.input_topic(network), connect(settings)
    start = "with the next message on" if from_now else "from the oldest message still on"
    also = "".join(f" and {graph}, which follows it" for graph in settings.followers(network))
    if not yes:
        click.confirm(
            f"Forget all state of {network}{also}, and start again {start} {topic}?", abort=True
        )
    asyncio.run(commands.reset(settings, client, network, from_now, SYSTEM_CLOCK))
    click.echo(f"{network} is reset, and starts again {start} {topic}")
