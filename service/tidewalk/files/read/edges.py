"""Reads edge lists and lists of changes, checks them and puts them in order."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.read.external_sort import OrderedRows
from tidewalk.files.read.reader import Reader
from tidewalk.files.read.schemas import EDGES
from tidewalk.graph.changes import Changes, Op
from tidewalk.input_rules.edges import DEFAULT_OP, OPS, is_bad_weight

_OP = pl.Enum([op.name.lower() for op in Op if op != Op.EXTEND])
_ON_NODE = pl.col("op").is_in(["add_node", "delete_node"])
_SETS_WEIGHT = pl.col("op").is_in(["add", "increment", "decrement"])
_OPTIONAL = {"source": pl.Int64, "target": pl.Int64, "node": pl.Int64, "weight": pl.Float64}


class Edges:
    """Iterates over batches of `op`, `source`, `target`, `weight` and `origin`.

    They come in time order if there are times, and otherwise as the files have them.
    `weights` is what to do about them: "strict", "positive", "absolute", "count" or "ignore".
    """

    def __init__(self, paths: Sequence[Path], reader: Reader, weights: str = "strict") -> None:
        self._reader, self._weights = reader, weights
        self._rows = OrderedRows("time", ids=("source", "target"))
        self._timed: bool | None = None
        self._negative = self.loops = 0
        for rows in reader.rows(paths, EDGES, self._check):
            self._rows.add(rows)
            self.loops += _count_loops(rows)
        if weights == "strict" and self._negative > max(10, len(self) / 100):
            raise InputError(_negative_weights(self._negative))

    def __len__(self) -> int:
        return self._rows.count

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return iter(self._rows)

    def _check(self, rows: pl.DataFrame) -> pl.DataFrame:
        timed = "time" in rows.columns
        if self._timed not in (None, timed):
            raise InputError(
                "only some of the files have times; leave them out with --fields time="
            )
        self._timed = timed
        absent = {"op": pl.String, **_OPTIONAL}
        rows = rows.with_columns(
            pl.lit(None, kind).alias(field) for field, kind in absent.items() if field not in rows
        )
        rows = self._with_ops(rows if timed else rows.with_columns(time=0.0))
        node, nothing = pl.coalesce("node", "source"), pl.lit(None)
        rows = rows.with_columns(
            pl.when(_ON_NODE).then(node).otherwise(end).alias(end) for end in ("source", "target")
        )
        rows = self._reader.rejects.sift(
            rows,
            *(
                (pl.col(f).is_null(), f"{f} is blank", nothing)
                for f in ("source", "target", "time")
            ),
        )
        return self._weighed(rows).select("op", "source", "target", "weight", "time", "origin")

    def _with_ops(self, rows: pl.DataFrame) -> pl.DataFrame:
        default = "increment" if self._weights == "count" else DEFAULT_OP
        word = pl.col("op")
        op = word.replace(OPS).fill_null(default).cast(_OP, strict=False)
        reason = f"op is none of {', '.join(_OP.categories)}"
        rows = self._reader.rejects.sift(
            rows.with_columns(known=op), (pl.col("known").is_null(), reason, word)
        )
        return rows.with_columns(op="known")

    def _weighed(self, rows: pl.DataFrame) -> pl.DataFrame:
        weight = pl.col("weight")
        if self._weights == "ignore":
            return rows.with_columns(weight=pl.lit(None, pl.Float64))
        used = weight.abs() if self._weights == "absolute" else weight
        rows = rows.with_columns(weight=pl.when(_SETS_WEIGHT).then(used))
        negative = int((rows["weight"] < 0).sum())
        self._negative += negative
        if self._weights == "strict" and 2 * negative > len(rows):
            raise InputError(_negative_weights(negative))
        return self._reader.rejects.sift(
            rows,
            (weight.is_nan(), "weight is not a number", pl.lit(None)),
            (is_bad_weight(weight), "weight is not positive", weight),
        )


def as_changes(batch: pl.DataFrame) -> Changes:
    """Convert a batch to the columns that the graph engine takes."""
    ops = batch["op"].to_physical().cast(pl.UInt8).to_numpy()
    return Changes(ops, batch["source"], batch["target"], batch["weight"].to_numpy())


def as_messages(batch: pl.DataFrame) -> pl.DataFrame:
    """Convert a batch to the fields of the `edges` topic."""
    return batch.select(
        pl.col("op").cast(pl.String),
        *(pl.when(~_ON_NODE).then(end) for end in ("source", "target")),
        "weight",
        node=pl.when(_ON_NODE).then("source"),
    )


def _count_loops(rows: pl.DataFrame) -> int:
    if rows["source"].dtype != rows["target"].dtype:
        rows = rows.cast({"source": pl.String, "target": pl.String})
    return int(rows.select((_SETS_WEIGHT & (pl.col("source") == pl.col("target"))).sum()).item())


def _negative_weights(count: int) -> str:
    return (
        f"{count:,} weights are negative, and a walk cannot follow those; give --weights "
        "positive to leave such edges out, absolute to drop the sign, or ignore"
    )
