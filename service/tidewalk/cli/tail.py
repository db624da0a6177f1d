"""`tidewalk tail`."""

import sys
from typing import TYPE_CHECKING

import click

from tidewalk.cli.options import with_settings

if TYPE_CHECKING:
    from tidewalk.settings.worker import Settings

SUFFIXES = (
    "embeddings",
    "centrality",
    "contacts",
    "components",
    "triangles",
    "encounters",
    "pairs",
    "rejected",
)


@click.command()
@click.argument("network")
@click.argument("suffix", type=click.Choice([*SUFFIXES, "edges", "pings"]), metavar="SUFFIX")
@click.option("--follow/--no-follow", default=True, help="Wait for more, or stop at the end.")
@click.option("--new", is_flag=True, help="Leave out what the topic holds already.")
@click.option("--count", "-n", type=click.IntRange(1), help="Stop after this many messages.")
@with_settings
def tail(
    settings: "Settings", network: str, suffix: str, follow: bool, new: bool, count: int | None
) -> None:
    """Print a network's topic, one JSON value a line.

    SUFFIX is embeddings, centrality, contacts, components, triangles, encounters, pairs or
    rejected, or edges or pings for the input. A deleted node prints as
    {"node": ..., "deleted": true}.
    """
    import asyncio
    from contextlib import aclosing, suppress

    import orjson

    from tidewalk.settings.worker import topic_name
    from tidewalk.storage.kafka.client import Kafka
    from tidewalk.storage.kafka.tail import tail as follow_topic

    if new and not follow:
        raise click.UsageError("--new with --no-follow would print nothing")

    async def show() -> None:
        out, shown = sys.stdout.buffer, 0
        async with Kafka(settings) as kafka:
            kafka.check_crcs = False  # the demo's broker gives its commit markers none
            is_input = suffix not in SUFFIXES and network in settings.networks
            topic = settings.input_topic(network) if is_input else topic_name(network, suffix)
            async with aclosing(follow_topic(kafka, topic, not new, follow)) as batches:
                async for records in batches:
                    for record in records[: count and count - shown]:
                        node = (record.key or b"").decode(errors="replace")
                        out.write(record.value or orjson.dumps({"node": node, "deleted": True}))
                        out.write(b"\n")
                        shown += 1
                    out.flush()
                    if shown == count:
                        return

    with suppress(KeyboardInterrupt):
        asyncio.run(show())
