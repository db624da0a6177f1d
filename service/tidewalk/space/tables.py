"""The columns of every table and event stream, and the containers that hold their rows."""

from collections.abc import Iterator, Mapping
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidewalk.core.coded import AnyColumn

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Kind = Literal["id", "ids", "time", "float", "integer", "text"]
"""An `id` is an integer or a string, `ids` is a list of them, and a `time` is in epoch seconds."""


class Column(NamedTuple):
    """Where an `optional` column has no value, its array has NaN or 0 and its frame has null."""

    name: str
    kind: Kind
    description: str
    optional: bool = False
    choices: tuple[str, ...] = ()
    attribute: bool = False  # named by the user, so a dot in its name does not nest it


Columns = tuple[Column, ...]
_NAME = attrgetter("name")

_NODE = Column("node", "id", "The object.")
_A = Column("a", "id", "The object whose id sorts first.")
_B = Column("b", "id", "The object whose id sorts second.")
_C = Column("c", "id", "The object whose id sorts third.")
_START = Column("start", "time", "The first instant.")
_END = Column("end", "time", "The instant at which it no longer holds.")
_TIME = Column("time", "time", "When it happened.")
_OP = Column("op", "text", "Whether it starts or ends.", choices=("start", "end"))
_STARTED = Column("start", "time", "On an end: when it started.", optional=True)
_COMPONENT = Column("component", "integer", "The component's id, from 1.")
_DEGREE = Column("degree", "integer", "Objects in contact with this one.")
_INTEGRALS = (
    Column("contact_seconds", "float", "The time integral of the degree."),
    Column("triangle_seconds", "float", "The time integral of the triangle count."),
    Column("connected_seconds", "float", "The time integral of the component's size less one."),
)
_PLACE = (
    Column("lat", "float", "Latitude, in a geographic space.", optional=True),
    Column("lon", "float", "Longitude, in a geographic space.", optional=True),
    Column("x", "float", "Metres east, in a planar space.", optional=True),
    Column("y", "float", "Metres north, in a planar space.", optional=True),
)
ENDED_BY = ("distance", "silence", "rule")
CLOSEST = (
    Column("min_distance", "float", "The least metres between the two.", optional=True),
    Column("closest_time", "time", "When they were first that close.", optional=True),
    Column("ended_by", "text", "Why the contact ended.", optional=True, choices=ENDED_BY),
)
DETAILS = (*_PLACE, *CLOSEST)
_MEASURES = (
    _DEGREE,
    Column("triangles", "integer", "Triangles that this object is part of."),
    Column("component", "integer", "Its component, unless it is alone.", optional=True),
    Column("component_size", "integer", "Members of its component; 1 when it is alone."),
)

TABLES: dict[str, Columns] = {
    "contacts": (_A, _B, _START, _END),
    "degrees": (_NODE, _START, _END, _DEGREE),
    "triangles": (_A, _B, _C, _START, _END),
    "components": (_COMPONENT, _START, _END, Column("size", "integer", "Members; at least 2.")),
    "memberships": (_NODE, _COMPONENT, _START, _END),
    "nodes": (_NODE, Column("contacts", "integer", "Contacts that it had."), *_INTEGRALS),
}
"""The six tables."""

EVENTS: dict[str, Columns] = {
    # A start's place is halfway between the two objects.
    "contact_events": (_OP, _A, _B, _TIME, _STARTED, *_PLACE),
    "component_events": (
        Column(
            "op",
            "text",
            "The component forms with these members, gains them (merge), loses them (split), "
            "or ends and releases them (dissolve).",
            choices=("form", "merge", "split", "dissolve"),
        ),
        _COMPONENT,
        _TIME,
        Column("size", "integer", "Its members after all the changes at this instant."),
        Column("other", "integer", "The component they come from or go to, if any.", optional=True),
        Column("members", "ids", "The members that moved. A long list spans several events."),
    ),
    "triangle_events": (_OP, _A, _B, _C, _TIME, _STARTED),
    "centrality": (
        _NODE,
        Column("time", "time", "The instant up to which the network is settled."),
        *_MEASURES,
        *_INTEGRALS,
        Column("now.time", "time", "The present, for which these provisional values hold."),
        Column("now.degree", "integer", "Objects in contact with this one now."),
        Column("now.triangles", "integer", "Triangles that this object is part of now."),
        Column("now.component_size", "integer", "Members of its component now."),
    ),
}
"""The fields of the output topics' messages."""

COLUMNS: dict[str, Columns] = {
    **TABLES,
    **EVENTS,
    # Row for row with `contacts`: where each one started.
    "places": _PLACE,
    "rejected": (
        Column("row", "integer", "The ping's position in the call, from 0."),
        Column("reason", "text", "Why it was not accepted."),
    ),
    "objects": (_NODE, *_PLACE, *_MEASURES),
    "links": (_A, _B),
    # A space's have the details and its attributes too.
    "encounters": (
        _A,
        _B,
        Column("start", "time", "The start of its first contact."),
        Column("confirmed", "time", "The instant at which min_duration was reached."),
        Column("end", "time", "The instant at which it no longer holds.", optional=True),
        Column("seconds", "float", "The time in contact from start to end.", optional=True),
    ),
    "pairs": (
        Column("window", "time", "The window's first instant."),
        _A,
        _B,
        Column("contacts", "integer", "Contacts that lie in the window, wholly or in part."),
        Column("seconds", "float", "The time in contact within the window."),
        Column("both_present_seconds", "float", "The time that both were present.", optional=True),
    ),
    "scores": (_NODE, Column("value", "float", "The value of the measure.")),
    "reachable": (
        _NODE,
        Column("time", "time", "The earliest instant at which it could have been reached."),
        Column("via", "id", "The object that it was reached from."),
        Column("hops", "integer", "Contacts along that chain."),
        Column("direct_seconds", "float", "Its seconds in contact with the source itself."),
    ),
    "recent_contacts": (
        Column("node", "id", "The other object."),
        _START,
        Column("end", "time", "When it ended, unless it is still open.", optional=True),
        Column("seconds", "float", "How long it lasted, or is known to have lasted so far."),
    ),
}
"""Everything that the engine returns as a `Table`. Options may add columns to some."""
COLUMNS["encounter_events"] = (_OP, *COLUMNS["encounters"])

DETAILED: dict[str, Columns] = {
    "contacts": (*COLUMNS["contacts"], *DETAILS),
    "contact_events": (*COLUMNS["contact_events"], *CLOSEST),
}
"""The tables that the option `details` adds columns to."""


def nested(columns: Columns) -> dict[str, list[Column]]:
    """The columns named `GROUP.FIELD`, which polars and JSON hold as one struct for each group."""
    groups: dict[str, list[Column]] = {}
    for column in columns:
        group, _, field = column.name.rpartition(".")
        if group and not column.attribute:
            groups.setdefault(group, []).append(column._replace(name=field))
    return groups


class Table(Mapping[str, NDArray[Any]]):
    """Column name to numpy array. As for any mapping `len` counts columns; `rows` counts rows."""

    def __init__(self, name: str, *arrays: AnyColumn, columns: Columns | None = None) -> None:
        self.name = name
        self.columns = columns or COLUMNS[name]
        names = map(_NAME, self.columns)
        # As they are held. A coded column becomes an array only when it is asked for.
        self.held: dict[str, Any] = dict(zip(names, arrays, strict=True))
        self.rows = len(arrays[0])

    @classmethod
    def empty(cls, name: str, numeric_ids: bool, columns: Columns | None = None) -> "Table":
        columns = columns or COLUMNS[name]
        dtypes = {"time": float, "float": float, "integer": np.int64}
        if numeric_ids:
            dtypes["id"] = np.int64
        arrays = (np.empty(0, dtypes.get(each.kind, object)) for each in columns)
        return cls(name, *arrays, columns=columns)

    def __getitem__(self, column: str) -> NDArray[Any]:
        if not isinstance(self.held[column], np.ndarray):
            self.held[column] = self.held[column].as_array()
        values: NDArray[Any] = self.held[column]
        return values

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {self.rows:,} rows of {', '.join(self)}>"

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        frame = pl.DataFrame([_series(column, self[column.name]) for column in self.columns])
        for name, inner in nested(self.columns).items():
            fields = [frame.drop_in_place(f"{name}.{each.name}").alias(each.name) for each in inner]
            frame = frame.with_columns(pl.DataFrame(fields).to_struct(name))
        return frame

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame(dict(self))
        for column in self.columns:
            if column.optional and column.kind == "integer":
                frame[column.name] = frame[column.name].astype("Int64").replace(0, pd.NA)
        return frame


def _series(column: Column, values: NDArray[Any]) -> "pl.Series":
    import polars as pl

    if column.kind == "ids":
        # One flat column cut into lists is many times quicker than a Series for each list.
        lists = values.tolist()
        owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
        members = pl.Series(list(chain.from_iterable(lists)), dtype=None if lists else pl.String)
        flat = pl.DataFrame({"owner": pl.Series(owners).set_sorted(), column.name: members})
        return flat.group_by("owner", maintain_order=True).agg(column.name)[column.name]
    if values.dtype == object:
        return pl.Series(column.name, values.tolist(), pl.String)
    series = pl.Series(column.name, values, nan_to_null=column.optional)
    if column.optional and column.kind == "integer":
        return series.scatter(np.flatnonzero(values == 0), None)
    return series


class Results(Mapping[str, Table]):
    """The rows that one call made final. Each table is an attribute, and an item by its name.

    Iteration covers the six tables. The event tables stay empty unless events were asked for.
    """

    contacts: Table
    degrees: Table
    triangles: Table
    components: Table
    memberships: Table
    nodes: Table
    encounters: Table
    pairs: Table
    places: Table
    rejected: Table
    contact_events: Table
    component_events: Table
    triangle_events: Table
    encounter_events: Table

    def __init__(
        self, tables: dict[str, Table], numeric_ids: bool, columns: dict[str, Columns] | None = None
    ) -> None:
        """`columns` has those of the tables whose columns depend on options."""
        self._numeric_ids, self._columns = numeric_ids, columns or {}
        vars(self).update(tables)

    def __getattr__(self, name: str) -> Table:
        if name not in Results.__annotations__:
            raise AttributeError(f"there is no table named {name!r}")
        return Table.empty(name, self._numeric_ids, self._columns.get(name))

    def __getitem__(self, name: str) -> Table:
        if name not in Results.__annotations__:
            raise KeyError(name)
        table: Table = getattr(self, name)
        return table

    def __iter__(self) -> Iterator[str]:
        return iter(TABLES)

    def __len__(self) -> int:
        return len(TABLES)

    def __repr__(self) -> str:
        counts = (f"{self[name].rows:,} {name}" for name in (*TABLES, "rejected"))
        return f"<Results: {', '.join(counts)}>"

    def __add__(self, later: "Results") -> "Results":
        return Results.joined([self, later])

    @staticmethod
    def joined(calls: "list[Results]") -> "Results":
        """The rows of several calls, one after another."""
        numeric = all(call._numeric_ids for call in calls)
        tables = {}
        for name in Results.__annotations__:
            if parts := [call[name] for call in calls if call[name].rows]:
                arrays = (
                    _joined(column, [part[column.name] for part in parts], numeric)
                    for column in parts[0].columns
                )
                tables[name] = Table(name, *arrays, columns=parts[0].columns)
        return Results(tables, numeric, calls[0]._columns if calls else None)


def _joined(column: Column, parts: list[NDArray[Any]], numeric_ids: bool) -> NDArray[Any]:
    if column.kind == "id" and not numeric_ids:
        parts = [part if part.dtype == object else part.astype(str) for part in parts]
        return np.concatenate(parts, dtype=object)
    if column.kind == "ids" and not numeric_ids:
        return np.fromiter((list(map(str, ids)) for ids in chain(*parts)), object)
    return np.concatenate(parts)
