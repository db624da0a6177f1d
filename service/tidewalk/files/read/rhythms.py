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


class Stretch(NamedTuple):
    """The gaps in a stretch of time, in a form that can be joined to the next stretch."""

    spans: pl.DataFrame  # each `id` in order of appearance, with its `first` and `last` time
    bins: pl.DataFrame  # by the `key` of a row of `spans` and a length
    lengths: pl.DataFrame

    @classmethod
    def of(cls, pings: pl.DataFrame) -> "Stretch":
        """Measure pings that are in time order."""
        tracks, times = pings.group_by("id", maintain_order=True).agg("time"), pl.col("time").list
        gaps = _gaps(tracks["time"])
        spans = tracks.select("id", first=times.first(), last=times.last())
        return cls(spans, _binned(gaps), _counted(gaps["gap"]))

    @classmethod
    def joined(cls, stretches: Iterable["Stretch"]) -> "Stretch | None":
        """Join stretches that follow each other, with the gaps from one to another."""
        stretches = iter(stretches)
        if (first := next(stretches, None)) is None:
            return None
        spans, bins, lengths = first.spans, [first.bins], first.lengths
        for later in stretches:
            known = spans.select("id", earlier="last").with_row_index("row")
            own = later.spans.join(known, "id", "left", maintain_order="left")
            new = pl.col("row").is_null()
            rows = own.select(pl.coalesce("row", new.cum_sum() + len(spans) - 1)).to_series()
            between = own.select("row", gap=pl.col("first") - pl.col("earlier"))
            between = between.filter(pl.col("gap") > 0)
            spans = pl.concat([spans, own.filter(new).select(spans.columns)], rechunk=True)
            spans = spans.with_columns(spans["last"].scatter(rows, own["last"]))
            bins += [_renumbered(later.bins, rows), _binned(between)]
            if len(bins) > 16 and sum(map(len, bins)) > max(2 * len(bins[0]), 1_000_000):
                bins = [_merged(bins)]
            counts = [lengths, later.lengths, _counted(between["gap"])]
            lengths = pl.concat(counts).group_by("milliseconds").sum()
        return cls(spans, _merged(bins), lengths)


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
        return cls.over(map(Stretch.of, batches))

    @classmethod
    def over(cls, stretches: Iterable[Stretch]) -> "Rhythms":
        whole = Stretch.joined(stretches)
        assert whole, "there are no pings"
        gaps = whole.bins.with_columns(row=(pl.col("key") // 2**_BIN_BITS).cast(pl.UInt32))
        totals = gaps.group_by("row").agg(pl.min("shortest"), pings=pl.sum("count") + 1)
        objects = whole.spans.with_row_index("row").join(
            totals, "row", "left", maintain_order="left"
        )
        return cls(
            objects.drop("row").with_columns(pl.col("pings").fill_null(1)),
            gaps.with_columns(id=objects["id"].gather(gaps["row"])).drop("row", "key"),
            whole.lengths.filter(pl.col("milliseconds") > 0),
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


def _renumbered(bins: pl.DataFrame, rows: pl.Series) -> pl.DataFrame:
    """The same bins, for objects that are now in these rows."""
    old, lengths = np.divmod(bins["key"].to_numpy(), 2**_BIN_BITS)
    return bins.with_columns(key=rows.to_numpy().astype(np.uint64)[old] << _BIN_BITS | lengths)


def _merged(bins: list[pl.DataFrame]) -> pl.DataFrame:
    groups = pl.concat(bins).group_by("key")
    return groups.agg(pl.sum("count"), pl.min("shortest"), pl.max("longest"))
