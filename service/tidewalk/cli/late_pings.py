"""Tells the user of `replay` which pings a space would reject as late, before any is sent."""

import asyncio
from collections import Counter

import polars as pl
from aiokafka.errors import KafkaError

from tidewalk.agents.space.horizon import Horizon, late_among, read_horizon
from tidewalk.cli.file_options import say
from tidewalk.cli.keys import Keys
from tidewalk.errors import Halt, InputError
from tidewalk.files.read.pings import Pings
from tidewalk.files.words import counted
from tidewalk.files.write.times import as_text
from tidewalk.settings.worker import Settings
from tidewalk.space.losses import named_devices
from tidewalk.storage.kafka.client import Kafka


def check_for_late_pings(
    settings: Settings, name: str, pings: Pings, allow_late: bool, keys: Keys
) -> None:
    """Raise InputError if pings would be late, or only warn if `allow_late`."""
    try:
        horizons, partitions = asyncio.run(_horizons(settings, name))
    except (KafkaError, TimeoutError, Halt) as error:
        cause = str(error) or "no answer"  # a producer may have no right to read
        say(f"warning: cannot tell whether {name} is past these pings: {cause}")
        return
    late = late_among(horizons, pings, lambda batch: keys.shards_of(batch, partitions)).sort("id")
    if late.is_empty():
        return
    count, first, last = late.select(pl.sum("pings"), pl.min("first"), pl.max("last")).row(0)
    share = (
        f"all {counted(count, 'ping')}"
        if count == len(pings)
        else f"{count:,} of {len(pings):,} pings"
    )
    devices = named_devices(Counter(dict(late.select("id", "pings").iter_rows())))
    since, until = as_text(pl.Series([first, last]))
    problem = f"{share} would be rejected as late, as {name} has been sent later ones"
    problem += f"\n  they are of {devices}, from {since} to {until}"
    # A device that was ahead of the rest, and has been set right, must not hold up their pings.
    only_one_was_ahead = len(late) == 1 and not horizons[late["shard"][0]].is_behind_most(first)
    if allow_late or only_one_was_ahead:
        say(f"warning: {problem}")
        return
    raise InputError(
        f"nothing was sent: {problem}\n"
        f"  to keep them, run `tidewalk reset {name} --from-now`, which forgets the state of "
        f"{name}, and replay the files oldest first, or overlapping ones in one command\n"
        "  to keep that state too, replay to a space of another name\n"
        "  to send them anyway, and lose the late ones, give --allow-late"
    )


async def _horizons(settings: Settings, name: str) -> tuple[list[Horizon], int]:
    """Each shard's, and the number of the input's partitions."""
    shards = settings.shards(name)
    async with Kafka(settings) as kafka:
        horizons = await asyncio.gather(*(read_horizon(kafka, shard) for shard in shards))
        metadata = await kafka.describe(settings.input_topic(name))
        return horizons, metadata.partitions if metadata else len(shards)
