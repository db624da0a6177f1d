"""Lays out a file of pings as a stream that ends every contact, and that another can follow."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from tidewalk.space.options import SpaceOptions

_TIME = pl.col("time")


def with_flush(
    batches: Iterable[pl.DataFrame], objects: pl.DataFrame, options: SpaceOptions
) -> Iterator[pl.DataFrame]:
    """Yield the pings, and then the flush. `objects` is that of their `Rhythms`.

    One device with a fast clock must not move the space on past the others, or their next pings
    would be late. So its last pings go among theirs, and the flush comes at their end.
    """
    latest = objects.top_k(2, by="last").sort("last")
    others_end, end = latest["last"][0], latest["last"][-1]
    window_start = others_end - options.max_gap
    most_end_together = 2 * ((objects["last"] >= window_start).sum() - 1) > len(objects)
    # With a `lateness` that is set, a flush would cut the device's track while it is in contact.
    if most_end_together and end - others_end > options.max_gap / 10 and options.lateness is None:
        closing = []
        for batch in batches:
            yield batch.filter(window_start > _TIME)
            closing.append(batch.filter(window_start <= _TIME))
        pings = pl.concat(closing)
        mixed = _mixed_in(pings, pings["id"] == latest["id"][-1], options)
        yield pings if mixed is None else mixed
        end = end if mixed is None else others_end
    else:
        yield from batches
    yield pl.DataFrame({"watermark": [end], "flush": [True]})


def _mixed_in(pings: pl.DataFrame, ahead: pl.Series, options: SpaceOptions) -> pl.DataFrame | None:
    """Spread the pings of the device that is `ahead` among the others', if it is and they fit."""
    own = pings["time"].filter(ahead).to_numpy()
    instants = np.unique(pings["time"].filter(~ahead))
    beyond = own[own > instants[-1]]
    merely_last = len(beyond) == 1 and beyond[0] - instants[-1] <= options.max_gap
    if merely_last or instants[-1] - instants[0] < options.most_lateness:
        return None
    # The ping that takes its track past the others' end goes first, to be final by the flush.
    places = np.zeros(len(own), int)
    places[-len(beyond) :] = np.arange(len(beyond)) * (len(instants) - 1) // len(beyond)
    # The clock would follow a device that went on alone for long.
    steps = np.diff(own, prepend=own[0]).clip(max=options.max_gap)
    if np.bincount(places, steps).max() > options.allowed_delay + options.max_gap / 2:
        return None
    turns = pings["time"].clone().scatter(ahead.arg_true(), np.minimum(own, instants[places]))
    return pings.sort(turns, maintain_order=True)
