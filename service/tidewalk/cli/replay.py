"""`tidewalk replay`: sends files to a network's input topic."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.cli.options import with_settings
from tidewalk.files.words import counted

if TYPE_CHECKING:
    import polars as pl

    from tidewalk.cli.keys import Keys
    from tidewalk.files.read.pings import Pings
    from tidewalk.files.read.reader import Reader
    from tidewalk.settings import Settings


@click.command()
@shared.files_argument
@click.option("--to", "name", required=True, metavar="NETWORK", help="A graph or a space.")
@click.option(
    "--watermark/--no-watermark",
    default=True,
    help="End every contact at the last ping (the default), "
    "or let contacts run on into a later file.",
)
@click.option("--allow-late", is_flag=True, help="Send even if the space would reject late pings.")
@click.option(
    "--key",
    metavar="COLUMN",
    help="For a network with shards: the column to key by, such as the city or the tenant.",
)
@click.option(
    "--partitioner",
    type=click.Choice(["murmur2", "crc32"]),
    default="murmur2",
    show_default=True,
    help="How your other producers give a key its partition: murmur2 as in Java, or crc32 as in "
    "librdkafka.",
)
@shared.weights_option
@shared.ping_options
@shared.with_reader
@with_settings
def replay(
    files: tuple[Path, ...],
    reader: "Reader",
    settings: "Settings",
    name: str,
    watermark: bool,
    allow_late: bool,
    key: str | None,
    partitioner: str,
    weights: str,
) -> None:
    """Send files of edges or pings to a network, in time order."""
    from tidewalk.cli.keys import Keys
    from tidewalk.cli.late_pings import check_for_late_pings
    from tidewalk.files.losses import apart_objects, slow_objects
    from tidewalk.files.progress import with_progress
    from tidewalk.files.read.edges import Edges, as_messages
    from tidewalk.files.read.pings import Pings
    from tidewalk.files.read.rhythms import Rhythms
    from tidewalk.files.recording import with_flush
    from tidewalk.files.write.outputs import Outputs
    from tidewalk.settings import SpaceSettings
    from tidewalk.storage.kafka.send import require_own_format, send_events

    network, rejected = settings.network(name), Path("rejected.csv")
    require_own_format(settings, name)
    keys = Keys(name, network, key, partitioner)
    frames: Iterable[pl.DataFrame]
    if isinstance(network, SpaceSettings):
        pings = Pings(
            files, reader, list(dict.fromkeys([*network.decoded_attributes, *keys.columns]))
        )
        keys.check(pings, "id")
        objects = Rhythms.of(pings).objects
        for loss in (*apart_objects(objects), *slow_objects(objects, network)):
            say(f"warning: {loss.message}")
        check_for_late_pings(settings, name, pings, allow_late, keys)
        frames = _ping_events(pings, network.decoded_attributes, keys)
        count, frames = len(pings), with_progress("sending", frames, len(pings))
        if watermark:
            frames = with_flush(frames, objects, network)
    else:
        edges = Edges(files, reader, weights, network, attributes=keys.columns)
        keys.check(edges, "source", "target")
        timed = network.uses_time and bool(edges.timed)
        frames = (as_messages(batch, timed).with_columns(keys.of(batch)) for batch in edges)
        count, frames = len(edges), with_progress("sending", frames, len(edges))
    if reader.rejects:
        with Outputs(files) as outputs:
            reader.rejects.write(outputs.draft(rejected))
    send_events(settings, name, frames, keys.partitioner)
    say(f"sent {counted(count, 'event')} to {settings.input_topic(name)}")
    say(reader.rejects.summary(rejected))


def _ping_events(
    pings: "Pings", attributes: tuple[str, ...], keys: "Keys"
) -> "Iterator[pl.DataFrame]":
    """An attribute that is named as one of a ping's own fields is that field."""
    for batch in pings:
        own = {name: batch[name] for name in ("id", "time", *pings.axes)}
        columns = pings.attributes(batch)
        further = {name: columns[name] for name in attributes}
        yield batch.select(**own | further | own).with_columns(keys.of(batch))
