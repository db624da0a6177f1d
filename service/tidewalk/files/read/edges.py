"""Reads edge lists and lists of changes, checks them and puts them in order."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.locations import Location
from tidewalk.files.read.external_sort import OrderedRows
from tidewalk.files.read.formats import Source
from tidewalk.files.read.names import plain
from tidewalk.files.read.reader import Reader
from tidewalk.files.read.schemas import ATTRIBUTE, EDGES, ENDS, TWO_KINDS
from tidewalk.files.read.values import Column, fields_option
from tidewalk.files.words import listing
from tidewalk.graph.changes import Changes, Op
from tidewalk.graph.options import GraphOptions
from tidewalk.input_rules.edges import DELETED_FLAG, OPS, UNDOING, is_bad_weight

_OP = pl.Enum([op.name.lower() for op in Op if op != Op.EXTEND])
_ON_NODE = pl.col("op").is_in(["add_node", "delete_node"])
_SETS_WEIGHT = pl.col("op").is_in(["add", "increment", "decrement"])
_MAKES_EDGE = ["add", "increment"]
_DEFAULTS = GraphOptions()
_SAMPLE_ROWS = 10_000
_NO_WEIGHT = re.compile(r"(|index|unnamed: 0|(.*[\W_])?id|.*(?-i:I[dD]))", re.IGNORECASE)
_ABSENT = {  # what stands for a column that a file lacks
    **dict.fromkeys(["source", "target", "node"], pl.lit(None, pl.Int64)),
    **dict.fromkeys(["op", DELETED_FLAG], pl.lit(None, pl.String)),
    "weight": pl.lit(None, pl.Float64),
    "time": pl.lit(0.0),
}


class Edges(OrderedRows):
    """Iterates over batches of `op`, `source`, `target`, `weight`, `time` and `origin`.

    They come in time order if there are times, and otherwise as the files have them.
    The columns named in `attributes` come too, as text, with ATTRIBUTE before their names.
    `weights` is what to do about them: "strict", "positive", "absolute", "count" or "ignore".
    `also_called` gives a field one more name to look for, before the usual ones.
    With `adapts`, the files' marks set `kinds` and `directed` in `self.options`, unless given.
    """

    def __init__(
        self,
        paths: Sequence[Location],
        reader: Reader,
        weights: str = "strict",
        options: GraphOptions = _DEFAULTS,
        needs_times: bool = False,
        also_called: Mapping[str, str] | None = None,
        adapts: bool = False,
        attributes: Sequence[str] = (),
    ) -> None:
        self._reader, self._weights = reader, weights if options.weighted else "ignore"
        self.default_op = "increment" if weights == "count" else options.default_op
        super().__init__("time", ids=("source", "target"))
        self._needs_times = needs_times
        self.timed: bool | None = None
        self._negative = self._loops = 0
        self._ends_overlap = False
        in_order = not (needs_times or options.uses_time)
        schema = replace(EDGES, default_op=self.default_op, times_only_order=in_order)
        schema = replace(schema, attributes=tuple(attributes))
        self._attributes = [ATTRIBUTE + name for name in attributes]
        schema = schema.preferring({key: plain(name) for key, name in (also_called or {}).items()})
        if options.kinds and options.has_two_kinds:  # a column may be named after its kind
            one, other = (f"{kind}id {kind}" for kind in map(plain, options.kinds))
            schema = replace(schema, hint="").preferring({"source": one, "target": other}, True)
        self._sources = reader.open(paths, schema)
        self._kinds, declared = _kinds(self._sources[0])
        self.options = options = self._marked(options, declared, adapts)
        for rows in reader.rows(self._sources, self._check):
            self.add(rows)
            self._loops += int(rows["op"].is_in(_MAKES_EDGE).sum()) - count_edge_rows(rows, options)
            self._ends_overlap |= not (options.kinds or declared) and _ends_overlap(rows)
        if self._weights == "strict" and self._negative > max(10, len(self) / 100):
            raise InputError(_negative_weights(self._negative))

    def _marked(self, options: GraphOptions, two_sided: bool, adapts: bool) -> GraphOptions:
        """Follow what the files declare about their edges, or else warn that it is not followed."""
        tell, directions = self._reader.tell, {each.layout.direction for each in self._sources}
        if two_sided and not options.kinds:
            if adapts and "kinds" not in options.model_fields_set:
                tell(f"the ends are of two kinds, {listing(self._kinds)}; --kinds names others")
                return options.model_copy(update={"kinds": self._kinds})
            tell("warning: the file is two-sided, but without kinds an id on both is one node")
        # From one kind to another, a directed walk would end after one step.
        elif "directed" in directions and not (options.directed or options.has_two_kinds):
            if adapts and "directed" not in options.model_fields_set:
                tell("the file says that its edges are directed; --no-directed walks both ways")
                return options.model_copy(update={"directed": True})
            tell("warning: the file says that its edges are directed, but walks go both ways")
        return options

    def tell_of_doubts(self) -> None:
        """Say what is left out, and which columns may have been meant in another way."""
        tell, source = self._reader.tell, self._sources[0]
        if self._loops:
            tell(f"edges from a node to itself, which walks do not follow: {self._loops:,}")
        if self._weights != "ignore" and (unused := _unused_numbers(source)):
            names, option = listing((c.name for c in unused), 5), fields_option(weight=unused[0])
            tell(f"numbers not taken as the weight: {names}; to use them, add {option}")
        if self._ends_overlap and self._kinds:
            tell(
                f"an id in both {source.taken['source']} and {source.taken['target']} is one node; "
                f"if they are different things, give --kinds {','.join(self._kinds)}"
            )

    def _check(self, rows: pl.DataFrame, source: Source) -> pl.DataFrame:
        timed = "time" in rows.columns
        if self._needs_times and not timed:
            raise InputError(
                "has no times, which --speed, --every, --expire-after and --half-life need; "
                "name their column with --fields time=COLUMN"
            )
        if self.timed not in (None, timed):
            raise InputError(
                "only some of the files have times; leave them out with --fields time="
            )
        self.timed = timed
        rows = rows.with_columns(**{f: blank for f, blank in _ABSENT.items() if f not in rows})
        rows = self._with_ops(rows, source)
        node, ends = pl.coalesce("node", "source"), ("source", "target")
        rows = rows.with_columns(pl.when(_ON_NODE).then(node).otherwise(e).alias(e) for e in ends)
        blanks = ((pl.col(f).is_null(), f"{f} is blank", None) for f in (*ends, "time"))
        rows = self._reader.rejects.sift(rows, *blanks)
        kept = "op", "source", "target", "weight", "time", "origin", *self._attributes
        rows = self._weighed(rows).select(kept)
        if source.layout.direction == "symmetric" and self.options.directed:
            back = rows.with_columns(source="target", target="source")
            rows = pl.concat([rows, back], how="vertical_relaxed").unique(maintain_order=True)
        return rows

    def _with_ops(self, rows: pl.DataFrame, source: Source) -> pl.DataFrame:
        word = pl.col("op").replace(dict(source.layout.ops)).replace(OPS).fill_null(self.default_op)
        op = pl.when(pl.col(DELETED_FLAG) == "true").then(pl.lit(UNDOING[self.default_op], _OP))
        rows = rows.with_columns(op=op.otherwise(word.cast(_OP, strict=False)), word="op")
        reason = f"op is none of {', '.join(_OP.categories)}"
        return self._reader.rejects.sift(rows, (pl.col("op").is_null(), reason, pl.col("word")))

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
            (weight.is_nan(), "weight is not a number", None),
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
    edges = rows.head(_SAMPLE_ROWS).filter(~_ON_NODE)
    return not {*edges["source"].unique()}.isdisjoint(edges["target"].unique())


def _kinds(source: Source) -> tuple[tuple[str, ...], bool]:
    """Return the two things that the ends are named after, if any, and whether that is certain."""
    names = [source.taken.get(end, end) for end in ("source", "target")]
    spaces = tuple(kind for name in names for kind in re.findall(r":\w+_ID\((\w+)\)$", name))
    if len({*(declared := source.layout.kinds or spaces)}) == 2:  # as in Neo4j's :END_ID(Movie)
        return declared, True
    kinds = tuple(re.sub(r"\d|id$", "", plain(name)) for name in names)
    roles = {*ENDS, ("start", "end")} - {*TWO_KINDS}
    alike = any(kinds[0].replace(one, other) == kinds[1] for one, other in roles)
    if alike or not all(kinds) or any(map(EDGES.field_called, map(plain, names))):
        return (), False
    return kinds, kinds in TWO_KINDS


def _unused_numbers(source: Source) -> list[Column]:
    """List the unused columns of numbers in a file without weights, but for ids and times."""
    return [
        column
        for column in source.columns[:50]
        if "weight" not in source.taken | source.given
        and column not in source.chosen.values()
        and not _NO_WEIGHT.fullmatch(column.name)
        and EDGES.field_called(plain(column.name)) != "time"
        and column.fits("number")
    ]


def _negative_weights(count: int) -> str:
    return (
        f"{count:,} weights are negative, and a walk cannot follow those; give --weights "
        "positive to leave such edges out, absolute to drop the sign, or ignore"
    )
