"""Sweeps and traces contact lists batch by batch, so that they need not fit in memory.

Batches come in order of their starts, so all that precedes a batch's last start is final.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from tidewalk.errors import InputError
from tidewalk.input_rules.times import Seconds
from tidewalk.space.contact_list import ContactSweep
from tidewalk.space.tables import Results
from tidewalk.space.tracing import TraceOptions, Tracer
from tidewalk.space.window import WindowedTable


def sweep_batches(batches: Iterable[pl.DataFrame], sweep: ContactSweep) -> Iterator[Results]:
    """Yield the rows that `sweep_contacts` gives for the whole list, a few at a time."""
    for batch in batches:
        yield from sweep.push(**_columns(batch))
    yield from sweep.finish()


def trace_batches(
    batches: Iterable[pl.DataFrame], node: str, since: float | None, options: TraceOptions
) -> WindowedTable:
    """Return what `reachable` gives for the whole list."""
    tracer = Tracer(node, None if since is None else Seconds(since), options)
    for batch in batches:
        tracer.push(_columns(batch))
    try:
        return tracer.finish()
    except KeyError:
        example = f"whose ids are like {batch['a'][0]!r}"
        raise InputError(f"{node!r} is in none of the contacts, {example}") from None


def _columns(contacts: pl.DataFrame) -> dict[str, Any]:
    """The reader has settled the times' unit, so the engine must not judge it by their size."""
    times = {name: Seconds(contacts[name]) for name in ("start", "end")}
    return {"a": contacts["a"], "b": contacts["b"], **times}
