"""Finds in a whole file the pings that can meet nobody, in the words that a space has for them."""

import polars as pl

from tidewalk.space.losses import Loss, Names, apart_loss, slow_loss
from tidewalk.space.options import SpaceOptions


def apart_objects(objects: pl.DataFrame) -> list[Loss]:
    """The loss of the few among `Rhythms.objects` that are years from the others."""
    first, last, pings = (objects[name].to_numpy() for name in ("first", "last", "pings"))
    return apart_loss(_names(objects), first, last, pings)


def slow_objects(objects: pl.DataFrame, options: SpaceOptions) -> list[Loss]:
    """The loss of those among `Rhythms.objects` whose every gap is over max_gap."""
    slow = objects.filter(pl.col("shortest") > options.max_gap)
    return slow_loss(options, _names(slow), slow["pings"].to_numpy(), slow["shortest"].to_numpy())


def _names(objects: pl.DataFrame) -> Names:
    return lambda rows: objects["id"].gather(rows).cast(pl.String)
