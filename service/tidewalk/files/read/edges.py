"""Reads edge lists and lists of changes, checks them and puts them in order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.read.columns import plain
from tidewalk.files.read.edge_notes import kinds_note, weight_note
from tidewalk.files.read.external_sort import OrderedRows
from tidewalk.files.read.reader import Reader
from tidewalk.files.read.schemas import EDGES, Schema
from tidewalk.graph.changes import Changes, Op
from tidewalk.graph.options import GraphOptions
from tidewalk.input_rules.edges import DELETED_FLAG, OPS, UNDOING, is_bad_weight

_OP = pl.Enum([op.name.lower() for op in Op if op != Op.EXTEND])
_ON_NODE = pl.col("op").is_in(["add_node", "delete_node"])
_SETS_WEIGHT = pl.col("op").is_in(["add", "increment", "decrement"])
_MAKES_EDGE = ["add", "increment"]
_DEFAULTS = GraphOptions()
_SAMPLE_ROWS = 10_000
_OPTIONAL = {"source": pl.Int64, "target": pl.Int64, "node": pl.Int64, "weight": pl.Float64}


class Edges:
    """Iterates over batches of `op`, `source`, `target`, `weight`, `time` and `origin`.

    They come in time order if there are times, and otherwise as the files have them.
    `weights` is what to do about them: "strict", "positive", "absolute", "count" or "ignore".
    `also_called` gives a field one more name to look for, before the usual ones.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        reader: Reader,
        weights: str = "strict",
        options: GraphOptions = _DEFAULTS,
        needs_times: bool = False,
        also_called: Mapping[str, str] | None = None,
    ) -> None:
        self._reader, self._weights = reader, weights if options.weighted else "ignore"
        self.default_op = "increment" if weights == "count" else options.default_op
        self._rows = OrderedRows("time", ids=("source", "target"))
        self._needs_times = needs_times
        self.timed: bool | None = None
        self._negative = self._loops = 0
        self._ends_overlap = False
        schema = replace(
            _schema(options, needs_times, also_called or {}), default_op=self.default_op
        )
        for rows in reader.rows(paths, schema, self._check):
            self._rows.add(rows)
            self._loops += int(rows["op"].is_in(_MAKES_EDGE).sum()) - count_edge_rows(rows, options)
            self._ends_overlap |= not options.kinds and _ends_overlap(rows.head(_SAMPLE_ROWS))
        self._sources = reader.sources
        if self._weights == "strict" and self._negative > max(10, len(self) / 100):
            raise InputError(_negative_weights(self._negative))

    def __len__(self) -> int:
        return self._rows.count

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return iter(self._rows)

    def tell_of_doubts(self) -> None:
        """Say what is left out, and which columns may have been meant in another way."""
        say = self._reader.say
        if self._loops:
            say(f"edges from a node to itself, which walks do not follow: {self._loops:,}")
        if passed_over := sum(source.passed_over for source in self._sources):
            say(f"tombstones and other messages that change no edge: {passed_over:,}")
        if self._weights != "ignore" and (note := weight_note(self._sources, self._reader.options)):
            say(note)
        if self._ends_overlap and (note := kinds_note(self._sources)):
            say(note)

    def _check(self, rows: pl.DataFrame) -> pl.DataFrame:
        timed = "time" in rows.columns
        if self._needs_times and not timed:
            raise InputError(
                "has no times, which --every, --expire-after and --half-life need; "
                "name their column with --fields time=COLUMN"
            )
        if self.timed not in (None, timed):
            raise InputError(
                "only some of the files have times; leave them out with --fields time="
            )
        self.timed = timed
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
        word = pl.col("op")
        op = word.replace(OPS).fill_null(self.default_op).cast(_OP, strict=False)
        if DELETED_FLAG in rows:
            undoing = pl.lit(UNDOING[self.default_op], _OP)
            op = pl.when(pl.col(DELETED_FLAG) == "true").then(undoing).otherwise(op)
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
    weights, times = batch["weight"].to_numpy(), batch["time"].to_numpy()
    return Changes(ops, batch["source"], batch["target"], weights, times)


def as_messages(batch: pl.DataFrame, with_times: bool) -> pl.DataFrame:
    """Convert a batch to the fields of the `edges` topic."""
    return batch.select(
        pl.col("op").cast(pl.String),
        *(pl.when(~_ON_NODE).then(end) for end in ("source", "target")),
        "weight",
        *(["time"] if with_times else []),
        node=pl.when(_ON_NODE).then("source"),
    )


def count_edge_rows(rows: pl.DataFrame, options: GraphOptions) -> int:
    """Count the rows that make an edge or repeat one, which a loop does not."""
    if rows["source"].dtype != rows["target"].dtype:
        rows = rows.cast({"source": pl.String, "target": pl.String})
    apart = (rows["source"] != rows["target"]) | options.has_two_kinds
    return int((rows["op"].is_in(_MAKES_EDGE) & apart).sum())


def _ends_overlap(rows: pl.DataFrame) -> bool:
    edges = rows.filter(~_ON_NODE)
    return not {*edges["source"].unique()}.isdisjoint(edges["target"].unique())


def _schema(options: GraphOptions, needs_times: bool, also_called: Mapping[str, str]) -> Schema:
    """With two kinds, an end's column may also be named after its kind, as in userId."""
    fields = dict(EDGES.fields)
    for field in fields.keys() & also_called.keys():
        names = [plain(also_called[field]), *fields[field].names]
        fields[field] = fields[field]._replace(names=names)
    schema = replace(EDGES, fields=fields, times_only_order=not (needs_times or options.uses_time))
    if not (options.kinds and options.has_two_kinds):
        return schema
    for end, kind in zip(("source", "target"), map(plain, options.kinds), strict=True):
        fields[end] = fields[end]._replace(names=[*fields[end].names, f"{kind}id", kind])
    return replace(schema, hint="")


def _negative_weights(count: int) -> str:
    return (
        f"{count:,} weights are negative, and a walk cannot follow those; give --weights "
        "positive to leave such edges out, absolute to drop the sign, or ignore"
    )
