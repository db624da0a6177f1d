"""Works out which of a file's columns holds which field."""

import re
from collections.abc import Sequence
from itertools import combinations

from tidewalk.errors import InputError
from tidewalk.files.read.schemas import ATTRIBUTE, Schema
from tidewalk.input_rules.edges import DELETED_FLAG

# Only units that tidewalk assumes anyway: "x (km)" must not pass for x.
_USUAL_UNIT = re.compile(r"[(\[_ ](m|s|°|deg|degrees|utc|gmt|wgs ?84)[)\]]?\s*$")


def plain(name: str) -> str:
    """Reduce a column's name to lower case, without punctuation or a unit such as "(m)"."""
    return re.sub(r"[\W_]", "", _USUAL_UNIT.sub("", name.strip().lower()))


class Columns:
    """Finds a schema's fields among column names. `--fields` overrides the usual names."""

    def __init__(self, schema: Schema, fields: Sequence[str] = ()) -> None:
        self.schema = schema
        self.given: dict[str, str] = {}  # field -> a name, a position from 1, or "" for none
        self._attributes: dict[str, str] = {}  # the same for attributes
        self.counts_frames = False
        for position, item in enumerate(",".join(fields).split(","), 1):
            name, equals, column = (part.strip() for part in item.partition("="))
            if name in ("", "_"):
                continue
            if name in schema.attributes and name not in schema.fields:
                self._attributes[name] = column if equals else str(position)
                continue
            field = name if name in schema.fields else schema.field_called(plain(name))
            if field is None:
                known = ", ".join([*schema.fields, *schema.attributes])
                raise InputError(f"--fields: {schema.noun} have no field {name!r}, only {known}")
            self.given[field] = column if equals else str(position)
            self.counts_frames |= plain(name).startswith("frame") and field not in schema.optional

    def find(self, names: Sequence[str]) -> dict[str, int] | None:
        """Return the index of each field's column, or None if a needed one is missing."""
        found = self._found(names)
        if any(column and field not in found for field, column in self.given.items()):
            return None
        for form in self._forms():
            if all(field in found for field in form):
                return {key: found[key] for key in (*form, *self.schema.optional) if key in found}
        return None

    def require(self, names: Sequence[str]) -> dict[str, int]:
        """Do what `find` does, but raise InputError if a column is missing or in doubt."""
        chosen = self.find(names)
        if chosen is None:
            raise InputError(self._missing(names))
        for field, index in chosen.items():
            if field not in self.given and names.count(names[index]) > 1:
                raise InputError(
                    f"several columns are called {names[index]!r}; "
                    f"choose one by position, as in --fields {field}={index + 1}"
                )
        needed = [field for field in self._forms()[0] if field in chosen]
        for first, second in combinations(needed, 2):
            if chosen[first] == chosen[second]:
                raise InputError(
                    f"--fields takes both {first} and {second} from {names[chosen[first]]!r}"
                )
        self._refuse_split_times(names, chosen)
        return self.with_attributes(names, chosen)

    def with_attributes(self, names: Sequence[str], chosen: dict[str, int]) -> dict[str, int]:
        """Add each attribute's column to those of the fields, or raise InputError."""
        found = {}
        for attribute in self.schema.attributes:
            if column := self._attributes.get(attribute):
                index = _given_column(column, names)
            else:
                index = _attribute_column(attribute, names, chosen.get(attribute))
            if index is None:
                raise InputError(
                    f"has no column {column or attribute!r}, which a rule names; "
                    f"the columns are {_listing(names)}"
                )
            found[ATTRIBUTE + attribute] = index
        return chosen | found

    def _refuse_split_times(self, names: Sequence[str], chosen: dict[str, int]) -> None:
        """Refuse a date with its hours in another column, since it would be read as midnight."""
        hours = [name for name in names if plain(name) in ("hour", "hours", "hr")]
        for field in chosen.keys() & {"time", "t"} - self.given.keys():
            if hours and plain(date := names[chosen[field]]) in ("date", "day"):
                raise InputError(
                    f"the time seems split over {date!r} and {hours[0]!r}; join them in one "
                    f"column, or give --fields {field}={date} if that holds the whole time"
                )

    def in_customary_order(self) -> "Columns":
        """Return a copy that looks for each field not in `--fields` at its customary position."""
        customary = {
            field: str(position)
            for position, field in enumerate(self.schema.by_position, 1)
            if str(position) not in self.given.values()
        }
        return Columns(
            self.schema, [f"{f}={column}" for f, column in (customary | self.given).items()]
        )

    def recognised(self, names: Sequence[str]) -> int:
        """Count the names that stand for a field, by custom or by `--fields`."""
        given = {plain(column) for column in self.given.values() if not column.isdecimal()} - {""}
        return sum(
            bool(self.schema.field_called(name)) or name in given for name in map(plain, names)
        )

    def _forms(self) -> list[tuple[str, ...]]:
        """Return the schema's forms that agree with `--fields`, or all of them if none does."""
        chosen = {field for field, column in self.given.items() if column}
        forms = self.schema.forms
        return [form for form in forms if chosen <= {*form, *self.schema.optional}] or list(forms)

    def _found(self, names: Sequence[str]) -> dict[str, int]:
        found = {
            field: index
            for field, column in self.given.items()
            if column and (index := _given_column(column, names)) is not None
        }
        spellings = [_spellings(name) for name in names]
        for field, (_, usual) in self.schema.fields.items():
            free = [index for index in range(len(names)) if index not in found.values()]
            free.sort(key=lambda index: len(spellings[index]))  # the least nested first
            matches = [index for name in usual for index in free if name in spellings[index]]
            if matches and field not in self.given:
                found[field] = matches[0]
        return found

    def _missing(self, names: Sequence[str]) -> str:
        found = self._found(names)
        listing = _listing(names)
        for field, column in self.given.items():
            if column and field not in found:
                return f"--fields names a column {column!r}, but the columns are {listing}"
        missing = min(
            ([key for key in form if key not in found] for form in self._forms()),
            key=lambda fields: ("op" in fields, len(fields)),  # a `node` alone makes no changes
        )
        example = ",".join(f"{field}=COLUMN" for field in missing)
        remedy = "; for one object a file give --id-from-name" if missing == ["id"] else ""
        return (
            f"found no column for {' and '.join(missing)} among {listing}; "
            f"name it with --fields {example}{remedy}{self.schema.hint}"
        )


def _listing(names: Sequence[str]) -> str:
    return ", ".join(name[:40] for name in names[:30])


def _attribute_column(attribute: str, names: Sequence[str], as_field: int | None) -> int | None:
    """Find the column with this very name, or else the one with a name like it or ending in it."""
    matches = [index for index, name in enumerate(names) if name == attribute]
    if not matches and as_field is not None:
        return as_field
    for alike in (lambda name: [plain(name)], _spellings):
        matches = matches or [n for n, name in enumerate(names) if plain(attribute) in alike(name)]
    if len(matches) > 1:
        raise InputError(
            f"{attribute!r} may be any of {_listing([names[index] for index in matches])}; "
            f"choose one by position, as in --fields {attribute}={matches[0] + 1}"
        )
    return matches[0] if matches else None


def _spellings(name: str) -> list[str]:
    """List a nested name such as vehicle.position.latitude, and each of its endings."""
    if name == DELETED_FLAG:  # only in this spelling, since a table's own `deleted` is no op
        return [name]
    parts = name.split(".")
    return [plain(".".join(parts[start:])) for start in range(len(parts))]


def _given_column(column: str, names: Sequence[str]) -> int | None:
    if column.isdecimal():
        return int(column) - 1 if 1 <= int(column) <= len(names) else None
    if column in names:
        return names.index(column)
    return next((index for index, name in enumerate(names) if plain(name) == plain(column)), None)
