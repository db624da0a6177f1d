"""Runs a graph through files of edges, and writes its vectors."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from tidewalk.errors import InputError
from tidewalk.files.progress import progress
from tidewalk.files.read.edges import Edges, as_changes, count_edge_rows
from tidewalk.files.read.rejects import Rejects
from tidewalk.files.snapshots import snapshot_times, with_snapshots
from tidewalk.files.words import counted
from tidewalk.files.write.tables import ParquetFile
from tidewalk.files.write.times import as_text
from tidewalk.files.write.vectors import vector_keys, vector_rows, write_vectors
from tidewalk.graph.evolving import EvolvingGraph
from tidewalk.graph.options import GraphOptions
from tidewalk.space.pairs.windows import Windows


def apply_batch(graph: EvolvingGraph, batch: pl.DataFrame, rejects: Rejects) -> pl.DataFrame:
    """Apply a batch of `Edges`, reject the rows that the graph refuses, and return the others."""
    refused = dict(graph.apply_changes(as_changes(batch)))
    rejects.add_refused(batch, list(refused), list(refused.values()))
    return batch.filter(~pl.int_range(pl.len()).is_in(list(refused))) if refused else batch


class Learner:
    """Holds the graph. Each way of writing says what it merged, and returns the vectors' number."""

    def __init__(self, options: GraphOptions, rejects: Rejects, say: Callable[[str], None]) -> None:
        self.graph = EvolvingGraph(**options.model_dump())
        self._rejects, self._say = rejects, say
        self._edge_rows = 0

    def write_vectors(self, stages: Sequence[Edges], out: Path) -> int:
        """Train after each stage, and write the vectors as they are after the last."""
        for edges in stages:
            for batch in edges:
                self._apply(batch)
            vector_keys(pl.Series(self.graph.nodes().tolist()), out)  # refuses before the long part
            with progress("training"):
                self.graph.refresh()
        self._tell_of_repeats(stages[0])
        self._tell_of_time(stages)
        nodes, vectors = self.graph.vector_table()
        if not len(nodes):
            raise self._no_vectors()
        ids = pl.Series(nodes.tolist())
        keys = vector_keys(ids, out)
        if not keys.equals(ids):
            self._say(
                "spaces in ids are written as _, since word2vec files allow none; "
                "Parquet keeps them"
            )
        write_vectors(out, keys, vectors, self.graph.model)
        return len(keys)

    def write_snapshots(self, edges: Edges, periods: Windows, out: Path) -> int:
        """Train at the end of each period on the rows before it, and write the vectors of each."""
        times, count = snapshot_times(edges, periods), 0
        table = ParquetFile(out, ["as_of", "node", "vector", "model"])
        with table, progress("training") as report:
            for step in with_snapshots(edges, times):
                if isinstance(step, pl.DataFrame):
                    self._apply(step)
                else:
                    count += self._write_snapshot(step, table)
                    report(bisect_right(times, step) / len(times))
            if not count:
                raise self._no_vectors()
        self._tell_of_repeats(edges)
        first, last = as_text(pl.Series([times[0], times[-1]]))
        self._say(f"{counted(len(times), 'snapshot')}, as of {first} to {last}")
        return count

    def _write_snapshot(self, as_of: float, table: ParquetFile) -> int:
        self.graph.advance(as_of)
        self.graph.refresh()
        nodes, vectors = self.graph.vector_table()
        if len(nodes):
            rows = vector_rows(pl.Series(nodes.tolist()), vectors, self.graph.model)
            table.write(rows.with_columns(as_of=as_of))
        return len(nodes)

    def _no_vectors(self) -> InputError:
        causes = (f"; {n:,} rejected: {why}" for why, n in self._rejects.reasons.most_common(1))
        return InputError(
            "there are no edges between two different nodes, and so no vectors" + "".join(causes)
        )

    def _apply(self, batch: pl.DataFrame) -> None:
        taken = apply_batch(self.graph, batch, self._rejects)
        self._edge_rows += count_edge_rows(taken, self.graph.options)

    def _tell_of_repeats(self, edges: Edges) -> None:
        late = self.graph.stats().get("late_events", 0)
        if (repeats := self._edge_rows - late - self.graph.created_edge_count) > 0:
            adds_up = edges.default_op == "increment" or not self.graph.options.weighted
            remedy = "" if adds_up else "; to add them up, give --default-op increment"
            self._say(f"rows merged with an earlier one for the same edge: {repeats:,}{remedy}")

    def _tell_of_time(self, stages: Sequence[Edges]) -> None:
        if (clock := self.graph.clock) is None:
            return
        stats = self.graph.stats()
        self._say(f"the edges are as of {as_text(pl.Series([clock]))[0]}")
        batches = chain(*stages) if stats["doubted_times"] else ()
        if ahead := sum(int((batch["time"] > clock).sum()) for batch in batches):
            self._say(f"rows dated far after all others, which count as of then: {ahead:,}")
        if stats["late_events"]:
            self._say(f"changes left out for being older than the window: {stats['late_events']:,}")
