"""Applies as much of a batch as fits within a graph's limits."""

from tidewalk.errors import LimitError
from tidewalk.graph.changes import Changes
from tidewalk.graph.evolving import EvolvingGraph
from tidewalk.graph.topology.timeline import Pace
from tidewalk.runtime.processor import skip_reason


def apply_what_fits(graph: EvolvingGraph, changes: Changes, pace: Pace) -> list[tuple[int, str]]:
    """Like `apply_changes`, but a row that would pass a limit is refused, and the rest apply."""
    refused, spans = list[tuple[int, str]](), [(0, len(changes.op))]
    while spans:
        start, stop = spans.pop()
        part = changes.take(slice(start, stop))
        try:
            refused += [(start + row, why) for row, why in graph.apply_changes(part, pace)]
        except LimitError as error:  # nothing has changed
            if stop - start > 1:
                spans += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
            else:
                refused.append((start, skip_reason(error)))
    return refused
