"""`tidewalk replay`: sends files to a network's input topic."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tidewalk.cli import file_options as shared
from tidewalk.cli.file_options import say
from tidewalk.cli.options import with_settings
from tidewalk.files.words import counted

if TYPE_CHECKING:
    from tidewalk.files.read.reader import Reader
    from tidewalk.settings import Settings


@click.command()
@shared.files_argument
@click.option("--to", "name", required=True, metavar="NETWORK", help="A graph or a space.")
@click.option(
    "--watermark/--no-watermark",
    default=True,
    help="End pings with a watermark that closes every contact (the default), "
    "or leave them open for a later file.",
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
    weights: str,
) -> None:
    """Send files of edges or pings to a network, in time order."""
    import polars as pl

    from tidewalk.files.progress import with_progress
    from tidewalk.files.read.edges import Edges, as_messages
    from tidewalk.files.read.pings import Pings
    from tidewalk.files.write.outputs import Outputs
    from tidewalk.settings import SpaceSettings
    from tidewalk.storage.kafka.send import send_events

    network, rejected = settings.network(name), Path("rejected.csv")
    ending = []
    if isinstance(network, SpaceSettings):
        pings = Pings(files, reader)
        count, frames = len(pings), (batch.select("id", "time", *pings.axes) for batch in pings)
        if watermark:
            # A ping exactly max_gap after the last one could still continue its track.
            ending.append(pl.DataFrame({"watermark": [pings.last + network.max_gap + 1]}))
    else:
        edges = Edges(files, reader, weights if network.weighted else "ignore")
        count, frames = len(edges), (as_messages(batch) for batch in edges)
    if reader.rejects:
        with Outputs(files) as outputs:
            reader.rejects.write(outputs.draft(rejected))
    send_events(settings, name, chain(with_progress("sending", frames, count), ending))
    say(f"sent {counted(count, 'event')} to {settings.input_topic(name)}")
    say(reader.rejects.summary(rejected))
