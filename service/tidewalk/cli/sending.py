"""What `replay` and `demo` share: the events that they make of a file, and their pace."""

from collections.abc import Iterable, Iterator

import polars as pl

from tidewalk.cli.file_options import say
from tidewalk.cli.keys import Keys
from tidewalk.files.losses import apart_objects, slow_objects
from tidewalk.files.playback import by_time, length_of, when_due
from tidewalk.files.read.edges import Edges, as_messages
from tidewalk.files.read.pings import Pings
from tidewalk.files.recording import with_flush
from tidewalk.files.words import lasting
from tidewalk.settings.networks import GraphSettings, SpaceSettings


def warn_of_losses(objects: pl.DataFrame, space: SpaceSettings) -> None:
    """`objects` is that of the pings' `Rhythms`."""
    for loss in (*apart_objects(objects), *slow_objects(objects, space)):
        say(f"warning: {loss.message}")


def ping_events(
    pings: Pings, objects: pl.DataFrame, space: SpaceSettings, keys: Keys, flush: bool
) -> Iterator[pl.DataFrame]:
    events = (_ping_fields(batch, pings, space).with_columns(keys.of(batch)) for batch in pings)
    return with_flush(events, objects, space) if flush else events


def _ping_fields(batch: pl.DataFrame, pings: Pings, space: SpaceSettings) -> pl.DataFrame:
    """An attribute that is named as one of a ping's own fields is that field."""
    own = {name: batch[name] for name in ("id", "time", *pings.axes)}
    columns = pings.attributes(batch)
    further = {name: columns[name] for name in space.decoded_attributes}
    return batch.select(**own | further | own)


def edge_events(
    batches: Iterable[pl.DataFrame], edges: Edges, graph: GraphSettings, keys: Keys
) -> Iterator[pl.DataFrame]:
    """`batches` are the rows of `edges`, in whatever pieces."""
    timed = graph.uses_time and bool(edges.timed)
    return (as_messages(batch, timed).with_columns(keys.of(batch)) for batch in batches)


def at_speed(
    frames: Iterable[pl.DataFrame], rows: Pings | Edges, speed: float, longest_pause: float
) -> Iterator[pl.DataFrame]:
    """Say how long the `rows` will take, and pace the `frames` that are made of them."""
    seconds = length_of(by_time(rows, speed, longest_pause))
    say(f"playing at --speed {speed:.12g}, which takes {lasting(seconds)}")
    return when_due(by_time(frames, speed, longest_pause))
