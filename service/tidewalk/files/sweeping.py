"""The sweep and the trace over batches of contacts, for lists that need not fit in memory.

Batches come in order of their starts, so all that precedes a batch's last start is final.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from tidewalk.errors import InputError
from tidewalk.space import report
from tidewalk.space.compiled import Array
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import in_time_order, whole_instants
from tidewalk.space.roster import Roster
from tidewalk.space.sweep import CHANGE, Rows, Sweep
from tidewalk.space.tables import Results, Table
from tidewalk.space.tracing import reachable
from tidewalk.space.triangles import Triangles

_CHANGES_AT_A_TIME = 65_536
_START, _END = pl.col("start"), pl.col("end")


def sweep_batches(batches: Iterable[pl.DataFrame], triangles: bool) -> Iterator[Results]:
    """The rows that `sweep_contacts` gives for the whole list, a few at a time."""
    roster, sweep = Roster(), Sweep(moves=False)
    lister = Triangles(SpaceOptions.model_fields["max_triangles"].default)
    for changes, ended in _final_changes(batches, roster):
        sweep.make_room(roster.ids.slot_count)
        for step in whole_instants(changes, _CHANGES_AT_A_TIME):
            rows: Rows = defaultdict(list)
            sweep.run(step, roster.sort_keys, rows)
            if triangles:
                rows["ended_triangles"].append(report.ended(lister.run(step, roster.sort_keys)))
            yield Results(report.tables_of(rows, roster, geographic=False), roster.ids.numeric)
        a, b, start, end = (column.to_numpy() for column in ended)
        contacts = Table("contacts", roster.ids.names(a), roster.ids.names(b), start, end)
        yield Results({"contacts": contacts}, roster.ids.numeric)
    nodes = report.nodes_table(sweep, roster, roster.taken_slots())
    yield Results({"nodes": nodes}, roster.ids.numeric)


def trace_batches(batches: Iterable[pl.DataFrame], node: str, since: float | None) -> pl.DataFrame:
    """What `reachable` gives for the whole list. Only open contacts and used ones are held."""
    held: list[pl.DataFrame] = []
    reached = None
    for batch in batches:
        contacts = pl.concat([*held, batch])
        needed = batch["start"][-1] < _END
        try:
            reached = reachable(contacts, node, since).to_polars()
        except KeyError:
            held = [contacts.filter(needed)]
        else:
            held = [contacts.filter(needed | _used(contacts, reached))]
    if reached is None:
        example = f"whose ids are like {batch['a'][0]!r}"
        raise InputError(f"{node!r} is in none of the contacts, {example}")
    return reached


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


def _final_changes(
    batches: Iterable[pl.DataFrame], roster: Roster
) -> Iterator[tuple[Array, pl.DataFrame]]:
    """The starts and ends that each batch makes final, and the contacts that have ended."""
    held: list[pl.DataFrame] = []
    swept = -math.inf
    for batch in batches:
        contacts, horizon = (
            _merged(pl.concat([*held, _in_slots(batch, roster)])),
            batch["start"][-1],
        )
        ended = contacts.filter(horizon > _END)
        started = contacts.filter(_START.is_between(swept, horizon, closed="left"))
        yield _changes(started, ended), ended
        held, swept = [contacts.filter(horizon <= _END)], horizon
    for contacts in held:
        yield _changes(contacts.filter(swept <= _START), contacts), contacts


def _in_slots(batch: pl.DataFrame, roster: Roster) -> pl.DataFrame:
    """With the engine's slots for ids, and each pair in id order."""
    a, b = roster.admit(batch["a"]), roster.admit(batch["b"])
    ranks = np.argsort(roster.in_id_order(roster.taken_slots()))
    ordered = ranks[a] < ranks[b]
    return batch.with_columns(a=np.where(ordered, a, b), b=np.where(ordered, b, a))


def _merged(contacts: pl.DataFrame) -> pl.DataFrame:
    """Joins a pair's intervals that overlap or touch."""
    pair = pl.col("a").cast(pl.Int64) * 2**32 + pl.col("b")
    # Once a pair's starts and ends are each in order, a gap shows as a start after the end before.
    rows = contacts.sort(pair, _START).with_columns(_END.sort_by(pair, _END))
    begins = ((pair != pair.shift()) | (_END.shift() < _START)).fill_null(True)
    ends = begins.shift(-1, fill_value=True)
    return rows.select(pl.col("a", "b", "start").filter(begins), _END.filter(ends))


def _changes(started: pl.DataFrame, ended: pl.DataFrame) -> Array:
    changes = np.zeros(len(started) + len(ended), CHANGE)
    changes["a"], changes["b"] = (pl.concat([started[end], ended[end]]) for end in "ab")
    changes["time"] = pl.concat([started["start"], ended["end"]])
    changes["starts"][: len(started)] = 1
    return in_time_order(changes)
