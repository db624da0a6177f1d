"""Turns the records of encounters into tables."""

from collections.abc import Sequence

import numpy as np

from tidewalk.space.compiled import Array
from tidewalk.space.object_ids import ObjectIds
from tidewalk.space.tables import COLUMNS, DETAILS, Column, Columns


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
