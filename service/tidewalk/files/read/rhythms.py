"""Measures how often the objects of a file report, and from when to when."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

_FRACTION_BITS, _BITS_PER_DOUBLING, _BIN_BITS = 52, 2, 16
# A rhythm is steady if the upper quartile of its gaps is at most so many times the lower. A few
# gaps may be alike by chance, so they must agree more closely.
_FEWEST_GAPS, _SPREAD_OF_FEW = 3, 1.25
_MANY_GAPS, _SPREAD_OF_MANY = 8, 3.0


class Rhythms(NamedTuple):
    """`objects` has each `id`, its `first` and `last` time, its `pings` and its `shortest` gap.

    Pings that repeat an id and time count once.
    """

    objects: pl.DataFrame
    gaps: pl.DataFrame  # for each `id`, in bins of length: `count`, `shortest` and `longest`
    lengths: pl.DataFrame  # the `count` of the gaps of each length in `milliseconds`

    @classmethod
    def of(cls, batches: Iterable[pl.DataFrame]) -> "Rhythms":
        """Measure batches of pings that come in time order."""
        spans: list[pl.DataFrame] = []
        bins: list[pl.DataFrame] = []
        lengths: list[pl.DataFrame] = []
        for batch in batches:
            latest = [each.select("id", time="last") for each in spans]
            pings = pl.concat([*latest, batch.select("id", "time")])
            tracks = pings.group_by("id", maintain_order=True).agg("time")
            span = tracks.select(
                "id", first=pl.col("time").list.first(), last=pl.col("time").list.last()
            )
            # The objects that are known come first, and in the same order, so their rows stay.
            firsts = [*(each["first"] for each in spans), span["first"][sum(map(len, spans)) :]]
            spans = [span.with_columns(first=pl.concat(firsts))]
            gaps = _gaps(tracks["time"])
            bins.append(_binned(gaps))
            if len(bins) > 8 and sum(map(len, bins)) > max(2 * len(bins[0]), 1_000_000):
                bins = [_merged(bins)]
            counted = _counted(gaps["gap"])
            lengths = [pl.concat([*lengths, counted]).group_by("milliseconds").sum()]
        gaps = _merged(bins).with_columns(row=(pl.col("key") // 2**_BIN_BITS).cast(pl.UInt32))
        totals = gaps.group_by("row").agg(pl.min("shortest"), pings=pl.sum("count") + 1)
        objects = spans[0].with_row_index("row").join(totals, "row", "left", maintain_order="left")
        return cls(
            objects.drop("row").with_columns(pl.col("pings").fill_null(1)),
            gaps.with_columns(id=objects["id"].gather(gaps["row"])).drop("row", "key"),
            lengths[0].filter(pl.col("milliseconds") > 0),
        )

    def usual_gap(self) -> float | None:
        """Return the 90th percentile of all the gaps."""
        count = pl.col("count")
        upper = self.lengths.sort("milliseconds").filter(count.cum_sum() >= 0.9 * count.sum())
        return upper["milliseconds"][0] / 1000 if len(upper) else None

    def slowest_steady(self) -> tuple[str, float] | None:
        """Return the slowest object with a steady rhythm, and the median of its gaps."""
        count = pl.col("count")
        share = count.cum_sum().over("id") / count.sum().over("id")
        quartiles = (
            self.gaps.sort("shortest")
            .with_columns(share=share)
            .group_by("id")
            .agg(
                count.sum(),
                lower=pl.when(pl.col("share") > 0.25).then("shortest").min(),
                median=pl.when(pl.col("share") >= 0.5).then("longest").min(),
                upper=pl.when(pl.col("share") >= 0.75).then("longest").min(),
            )
        )
        spread = pl.when(count >= _MANY_GAPS).then(_SPREAD_OF_MANY).otherwise(_SPREAD_OF_FEW)
        steady = quartiles.filter(
            count >= _FEWEST_GAPS, pl.col("upper") <= spread * pl.col("lower")
        )
        slowest = steady.top_k(1, by=["median", "id"])
        return (str(slowest["id"][0]), float(slowest["median"][0])) if len(slowest) else None


def _gaps(tracks: pl.Series) -> pl.DataFrame:
    """Each `gap` in these lists of times, with the `row` of its list."""
    rows = np.repeat(np.arange(len(tracks), dtype=np.uint32), tracks.list.len())
    gaps = np.diff(tracks.explode().to_numpy())
    real = (rows[1:] == rows[:-1]) & (gaps > 0)
    return pl.DataFrame({"row": rows[1:][real], "gap": gaps[real]})


def _counted(gaps: pl.Series) -> pl.DataFrame:
    lengths, counts = np.unique(np.rint(gaps.to_numpy() * 1000), return_counts=True)
    return pl.DataFrame({"milliseconds": lengths, "count": counts})


def _binned(gaps: pl.DataFrame) -> pl.DataFrame:
    """Group the gaps by object and length. One integer `key` does so faster than two."""
    # The leading bits of a float are its exponent and then its fraction, so they bin it by ratio.
    bins = gaps["gap"].to_numpy().view(np.uint64) >> (_FRACTION_BITS - _BITS_PER_DOUBLING)
    keys = gaps["row"].to_numpy().astype(np.uint64) << _BIN_BITS | bins
    return gaps.group_by(key=pl.Series(keys)).agg(
        count=pl.len().cast(pl.Int64), shortest=pl.min("gap"), longest=pl.max("gap")
    )


def _merged(bins: list[pl.DataFrame]) -> pl.DataFrame:
    groups = pl.concat(bins).group_by("key")
    return groups.agg(pl.sum("count"), pl.min("shortest"), pl.max("longest"))
