"""`tidewalk replay`: sends files to a network's input topic."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.cli.options import with_settings
from tidewalk.files.words import counted

if TYPE_CHECKING:
    from tidewalk.files.read.reader import Reader
    from tidewalk.settings.worker import Settings


@click.command()
@shared.files_argument
@click.option("--to", "name", required=True, metavar="NETWORK", help="A graph or a space.")
@shared.speed_option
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
    speed: float | None,
    watermark: bool,
    allow_late: bool,
    key: str | None,
    partitioner: str,
    weights: str,
) -> None:
    """Send files of edges or pings to a network, in time order."""
    from tidewalk.cli.keys import Keys
    from tidewalk.cli.late_pings import check_for_late_pings
    from tidewalk.cli.sending import at_speed, edge_events, ping_events, warn_of_losses
    from tidewalk.files.progress import with_progress
    from tidewalk.files.read.edges import Edges
    from tidewalk.files.read.pings import Pings
    from tidewalk.files.read.rhythms import Rhythms
    from tidewalk.files.write.outputs import Outputs
    from tidewalk.settings.networks import SpaceSettings
    from tidewalk.storage.kafka.send import require_own_format, send_events

    network, rejected = settings.network(name), Path("rejected.csv")
    require_own_format(settings, name)
    keys = Keys(name, network, key, partitioner)
    if isinstance(network, SpaceSettings):
        pings = Pings(
            files, reader, list(dict.fromkeys([*network.decoded_attributes, *keys.columns]))
        )
        keys.check(pings, "id")
        objects = Rhythms.of(pings).objects
        warn_of_losses(objects, network)
        check_for_late_pings(settings, name, pings, allow_late, keys)
        count, frames = len(pings), ping_events(pings, objects, network, keys, watermark)
        frames = at_speed(frames, pings, speed, network.max_gap) if speed else frames
    else:
        edges = Edges(files, reader, weights, network, bool(speed), attributes=keys.columns)
        keys.check(edges, "source", "target")
        batches = at_speed(edges, edges, speed, math.inf) if speed else edges
        count, frames = len(edges), edge_events(batches, edges, network, keys)
    if reader.rejects:
        with Outputs(files) as outputs:
            reader.rejects.write(outputs.draft(rejected))
    send_events(settings, name, with_progress("sending", frames, max(count, 1)), keys.partitioner)
    say(f"sent {counted(count, 'event')} to {settings.input_topic(name)}")
    say(reader.rejects.summary(rejected))
