"""Turns the records of encounters into tables."""

from collections.abc import Callable, Sequence

import numpy as np

from tidewalk.core.coded import AnyColumn
from tidewalk.space.compiled import Array
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.options import SpaceOptions
from tidewalk.space.records import Rows, joined
from tidewalk.space.tables import COLUMNS, DETAILS, Column, Columns, Table
from tidewalk.space.tabulation import closest_columns, op_column, place_of


def encounter_columns(
    same: Sequence[str] = (), different: Sequence[str] = ()
) -> dict[str, Columns]:
    """The columns of a space's `encounters` and `encounter_events`, by those names."""
    described = [(name, f"The {name} of both objects.") for name in same]
    described += [(f"{name}_{end}", f"The {name} of {end}.") for name in different for end in "ab"]
    columns = [*COLUMNS["encounter_events"], *DETAILS]
    for name, description in described:
        while any(name == column.name for column in columns):
            name = f"attribute_{name}"
        columns.append(Column(name, "text", description, attribute=True))
    return {"encounters": tuple(columns[1:]), "encounter_events": tuple(columns)}


def timing_columns(encounters: Array, ids: ObjectIds) -> list[Array]:
    """The columns a, b, start, confirmed, end and seconds. An open encounter lacks the last two."""
    ended = encounters["end"] < np.inf
    return [
        *(ids.names(encounters[field]) for field in "ab"),
        *(encounters[field] for field in ("start", "confirmed")),
        *(np.where(ended, encounters[field], np.nan) for field in ("end", "seconds")),
    ]


class EncounterTables:
    """A space's encounters, with their details and attributes."""

    def __init__(
        self, options: SpaceOptions, ids: ObjectIds, values_of: Callable[[Array], dict[str, Array]]
    ) -> None:
        """`values_of` gives the text that each attribute has in some labels."""
        self._options, self._ids, self._values_of = options, ids, values_of
        self.columns = encounter_columns(options.same, options.different)

    def of_rows(self, rows: Rows, events: bool, geographic: bool) -> dict[str, Table]:
        """Take the encounters out of `rows`, and return the tables that they make."""
        past, changes = rows.pop("ended_encounters", []), rows.pop("encounter_changes", [])
        if not (past or changes):
            return {}
        found = {"encounters": past, "encounter_events": changes if events else []}
        return {
            name: self.table(name, joined(parts), geographic)
            for name, parts in found.items()
            if parts
        }

    def table(self, name: str, encounters: Array, geographic: bool) -> Table:
        of_a, of_b = (self._values_of(encounters[label]) for label in ("label_a", "label_b"))
        arrays: list[AnyColumn] = [
            *([op_column(encounters)] if name == "encounter_events" else []),
            *timing_columns(encounters, self._ids),
            *place_of(encounters, geographic),
            *closest_columns(encounters),
            *(of_a[attribute] for attribute in self._options.same),
            *(own[attribute] for attribute in self._options.different for own in (of_a, of_b)),
        ]
        return Table(name, *arrays, columns=self.columns[name])
