"""`tidewalk skip`."""

from typing import TYPE_CHECKING

import click

from tidewalk.cli.options import with_settings

if TYPE_CHECKING:
    from tidewalk.settings.worker import Settings


@click.command()
@click.argument("network")
@click.option(
    "--shard", type=int, metavar="NUMBER", help="Only this shard, of those that are halted."
)
@with_settings
def skip(settings: "Settings", network: str, shard: int | None) -> None:
    """Let a halted network go on past what stopped it.

    What it cannot take goes to the rejected topic.
    """
    import asyncio

    from tidewalk.core.clock import SYSTEM_CLOCK
    from tidewalk.files.words import counted
    from tidewalk.runtime import skipping
    from tidewalk.settings.worker import topic_name
    from tidewalk.storage.redis.client import connect

    client = connect(settings)
    cause, counts = asyncio.run(skipping.skip(settings, client, network, SYSTEM_CLOCK, shard))
    click.echo(f"{network} goes on past this: {cause}")
    if counts["messages"] or counts["dropped"]:
        rejected, topic = counted(counts["rejected"], "message"), topic_name(network, "rejected")
        click.echo(
            f"{rejected} went to {topic}; the batch that halted it had {counts['messages']:,}"
        )
    if counts["dropped"]:
        click.echo(f"{counted(counts['dropped'], 'earlier ping')}, not yet final, went there too")
