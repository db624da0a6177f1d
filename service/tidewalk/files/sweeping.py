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
from tidewalk.space.tracing import reachable

_START, _END = pl.col("start"), pl.col("end")


def sweep_batches(batches: Iterable[pl.DataFrame], triangles: bool) -> Iterator[Results]:
    """Yield the rows that `sweep_contacts` gives for the whole list, a few at a time."""
    sweep = ContactSweep(triangles)
    for batch in batches:
        yield from sweep.push(**_columns(batch))
    yield from sweep.finish()


def trace_batches(batches: Iterable[pl.DataFrame], node: str, since: float | None) -> pl.DataFrame:
    """Return what `reachable` gives for the whole list.

    Memory holds only the contacts that are still open, and those by which a node was reached.
    """
    held: list[pl.DataFrame] = []
    reached, began = None, None if since is None else Seconds(since)
    for batch in batches:
        contacts = pl.concat([*held, batch])
        needed = batch["start"][-1] < _END
        try:
            reached = reachable(_columns(contacts), node, began).to_polars()
        except KeyError:
            held = [contacts.filter(needed)]
        else:
            held = [contacts.filter(needed | _used(contacts, reached))]
    if reached is None:
        example = f"whose ids are like {batch['a'][0]!r}"
        raise InputError(f"{node!r} is in none of the contacts, {example}")
    return reached


def _columns(contacts: pl.DataFrame) -> dict[str, Any]:
    """The reader has settled the times' unit, so the engine must not judge it by their size."""
    times = {name: Seconds(contacts[name]) for name in ("start", "end")}
    return {"a": contacts["a"], "b": contacts["b"], **times}


def _used(contacts: pl.DataFrame, reached: pl.DataFrame) -> pl.Series:
    """Whether each contact is one by which a node was reached."""
    used = pl.repeat(False, len(contacts), eager=True)
    for one, other in ("ab", "ba"):
        rows = contacts.join(
            reached, left_on=one, right_on="node", how="left", maintain_order="left"
        )
        then = pl.col("time").is_between(_START, _END, closed="left")
        used |= rows.select(then & (pl.col("via") == pl.col(other))).to_series().fill_null(False)
    return used
