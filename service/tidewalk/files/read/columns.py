"""Works out which of a file's columns holds which field, by their names and their values."""

import re
import shlex
from collections.abc import Sequence
from copy import copy
from itertools import combinations, permutations
from typing import Self

from tidewalk.errors import InputError
from tidewalk.files.read import values
from tidewalk.files.read.layouts import Layout
from tidewalk.files.read.names import LONE, LOOSE, USUAL, candidates, plain, spellings
from tidewalk.files.read.schemas import ATTRIBUTE, Schema
from tidewalk.files.read.values import Table
from tidewalk.files.words import listing

Groups = list[tuple[int, list[int]]]


class Columns:
    """Finds a schema's fields among a table's columns. `--fields` overrides the usual names."""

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
                known = listing([*schema.fields, *schema.attributes])
                raise InputError(f"--fields: {schema.noun} have no field {name!r}, only {known}")
            self.given[field] = column if equals else str(position)
            self.counts_frames |= plain(name).startswith("frame") and field not in schema.optional
        self.by_place_only = any(map(str.isdecimal, self.given.values()))

    def following(self, layout: Layout) -> Self:
        """Return a copy that prefers the columns that a known layout has for its fields."""
        columns, preferred = copy(self), re.findall(r"(\w+)=([^,]+)", layout.fields)
        columns.schema = self.schema.preferring({field: plain(name) for field, name in preferred})
        if layout.id_folder:
            columns.schema = columns.schema.without_id()
        return columns

    def by_position(self, positions: dict[str, int]) -> Self:
        """Return a copy that takes each field not in `--fields` from its place."""
        columns, free = copy(self), {field: str(index + 1) for field, index in positions.items()}
        columns.given = {f: n for f, n in free.items() if n not in self.given.values()} | self.given
        return columns

    def recognised(self, names: Sequence[str]) -> int:
        """Count the names that stand for a field, by custom or by `--fields`."""
        given = {plain(column) for column in self.given.values() if not column.isdecimal()} - {""}
        return sum(bool(self.schema.field_called(n)) or n in given for n in map(plain, names))

    def are_among(self, names: Sequence[str]) -> bool:
        """Whether these names, judged alone, have every field that is needed."""
        groups = self._groups(names)
        needed = [field for field, column in self.given.items() if column]
        return any(all(groups[field] for field in (*form, *needed)) for form in self._forms())

    def choose(self, table: Table) -> dict[str, int]:
        """Return the index of each field's and attribute's column, or raise InputError."""
        names, groups = table.names, self._groups(table.names)
        for field, column in self.given.items():
            if column and not groups[field]:
                raise InputError(f"--fields names a column {column!r}, but has {listing(names)}")
        # A form with usual names goes before one whose names only have the right words.
        forms = sorted(
            self._forms(),
            key=lambda form: (
                sum(not groups[field] for field in form) + ("op" in form and not groups["op"]),
                sum(groups[field][0][0] == LOOSE for field in form if groups[field]),
            ),
        )
        chosen: dict[str, int] = {}
        fields = list(dict.fromkeys((*forms[0], *self.schema.optional)))
        for field in sorted(fields, key="id".__eq__):  # an id is judged by the times
            if (index := self._pick(field, groups[field], table, chosen)) is not None:
                chosen[field] = index
        chosen = {field: chosen[field] for field in fields if field in chosen}
        if missing := [field for field in forms[0] if field not in chosen]:
            raise InputError(self._advice(missing, table, chosen))
        self._check(forms[0], chosen, groups, table)
        further = self.schema.attributes
        return chosen | {ATTRIBUTE + name: self._attribute(name, names, chosen) for name in further}

    def _check(
        self, form: tuple[str, ...], chosen: dict[str, int], groups: dict[str, Groups], table: Table
    ) -> None:
        """Refuse columns that fit their fields, but not each other."""
        names = table.names
        for first, second in combinations(form, 2):
            if chosen[first] == chosen[second]:
                raise InputError(
                    f"--fields takes both {first} and {second} from {names[chosen[first]]!r}"
                )
        ends = [field for field in form if self.schema.fields[field].side]
        for field, other in permutations(ends, 2):
            sort = values.fits("number", table, chosen[other], True) if groups[field][1:] else None
            rivals = [n for _, group in groups[field] for n in group if groups[field][0][0] == LONE]
            alike = [n for n in rivals if values.fits("number", table, n, True) == sort]
            if alike and chosen[field] not in alike:  # the ends hold one sort of thing
                raise InputError(_doubt(field, [*alike, chosen[field]], names))
        hours = [name for name in names if plain(name) in ("hour", "hours", "hr")]
        for field in chosen.keys() & {"time", "t"} - self.given.keys():
            if hours and plain(date := names[chosen[field]]) in ("date", "day"):
                raise InputError(
                    f"the time seems split over {date!r} and {hours[0]!r}; join them in one "
                    f"column, or give {fields_option(names, {field: chosen[field]})} if it is not"
                )

    def _forms(self) -> list[tuple[str, ...]]:
        """Return the schema's forms that agree with `--fields`, or all of them if none does."""
        chosen = {field for field, column in self.given.items() if column}
        forms = self.schema.forms
        return [form for form in forms if chosen <= {*form, *self.schema.optional}] or list(forms)

    def _groups(self, names: Sequence[str]) -> dict[str, Groups]:
        """Rank each field's candidates. A field that a file may lack takes only usual names."""
        schema, groups = self.schema, {}
        given = {field: _given_column(column, names) for field, column in self.given.items()}
        free = ["" if [index] in given.values() else name for index, name in enumerate(names)]
        for key, field in schema.fields.items():
            needed = any(key in form for form in schema.forms if "op" not in form)
            needed |= field.kind == "time" and not schema.times_only_order
            ranked = [(USUAL, given[key])] if key in given else candidates(field, free)
            groups[key] = [group for group in ranked if group[1] and (needed or group[0] < LOOSE)]
        return groups

    def _pick(self, field: str, groups: Groups, table: Table, chosen: dict[str, int]) -> int | None:
        """Take the best-named column whose values fit, or raise InputError if two do."""
        if field in self.given:
            return groups[0][1][0] if groups else None
        tiers = {n: tier for tier, group in groups for n in group if n not in chosen.values()}
        usual = next((index for index, tier in tiers.items() if tier < LOOSE), None)
        if len(tiers) == 1 and usual is not None and field != "id":
            return usual
        kind = self.schema.fields[field].kind
        for tier, group in groups:
            fit = [n for n in group if n in tiers and values.fits(kind, table, n, tier == LOOSE)]
            if field == "id" and tier == LOOSE:
                fit = [n for n in fit if values.holds_objects(table, n)]
            if fit := fit[:1] + [n for n in fit[1:] if not _alike(table, n, fit[0])]:
                others = {n: tier for n, tier in tiers.items() if n not in fit}
                fit = fit if fit[1:] else self._with_rivals(field, fit[0], others, table, chosen)
                if fit[1:]:
                    raise InputError(_doubt(field, fit, table.names))
                return fit[0]
        # Its rows, if it has any, are then rejected with their reason.
        return next((n for n in tiers if n == usual or not len(table.sample(n))), None)

    def _with_rivals(
        self, field: str, best: int, others: dict[int, int], table: Table, chosen: dict[str, int]
    ) -> list[int]:
        """List the columns that the values speak for, against the one that its name speaks for."""
        sample, vague = table.sample(best), spellings(table.names[best])[-1] in ("id", "uid")
        if field in ("time", "t") and not self.schema.times_only_order:
            return [*(n for n in others if values.is_finer_time(table.sample(n), sample)), best]
        if field != "id" or not vague or values.repeats(table, best):
            return [best]
        if "time" not in chosen or table.sample(chosen["time"]).n_unique() == 1:  # a snapshot
            return [best]
        rivals = [n for n in others if values.holds_objects(table, n)]
        if not values.counts_rows(sample):
            return [*rivals, best]
        if rivals and others[rivals[0]] < LOOSE:
            return rivals[:1]
        unnamed = [n for n, name in enumerate(table.names[:30]) if not self.recognised([name])]
        return [*(rivals or (n for n in unnamed if values.holds_objects(table, n))), best]

    def _advice(self, missing: list[str], table: Table, chosen: dict[str, int]) -> str:
        """Say what is missing. Columns are suggested only if their values single them out."""
        names, kinds = table.names, {self.schema.fields[field].kind for field in missing}
        # Values tell an id or a time from other columns, but no coordinate from another number.
        free = range(min(len(names), 30) if kinds in ({"id"}, {"time"}) else 0)
        unused = (n for n in free if n not in chosen.values())
        fit = [n for n in unused if values.fits(min(kinds), table, n, True)]
        ways: list[tuple[int, ...]] = [(n,) for n in fit if len(missing) == 1]
        if missing == ["id"]:
            ways = [(n,) for n in fit if values.holds_objects(table, n)] or ways
        elif kinds == {"id"} and len(missing) == 2:  # an edge's ends have ids in common
            ids = {n: {*table.sample(n)} for n in fit}
            ways = [(a, b) for a, b in combinations(fit, 2) if ids[a] & ids[b] and ids[a] != ids[b]]
        options = [fields_option(names, dict(zip(missing, way, strict=True))) for way in ways]
        unsure = "--fields " + ",".join(f"{field}=COLUMN" for field in missing)
        return (
            f"found no column for {' and '.join(missing)} among {listing(names)}; "
            f"give {' or '.join(options) if 0 < len(options) <= 3 else unsure}"
            + "; for one object a file give --id-from-name" * (missing == ["id"])
            + self.schema.hint
        )

    def _attribute(self, name: str, names: Sequence[str], chosen: dict[str, int]) -> int:
        """Find the column with this very name, or else the one with a like name or ending in it."""
        column = self._attributes.get(name)
        matches = (
            _given_column(column, names)
            if column
            else [n for n, other in enumerate(names) if other == name]
            or [index for field, index in chosen.items() if field == name]
            or [n for n, other in enumerate(names) if plain(other) == plain(name)]
            or [n for n, other in enumerate(names) if plain(name) in spellings(other)]
        )
        if not matches:
            raise InputError(
                f"has no column {column or name!r}, which a rule names; "
                f"the columns are {listing(names)}"
            )
        if matches[1:]:
            raise InputError(_doubt(name, matches, names))
        return matches[0]


def _alike(table: Table, one: int, other: int) -> bool:
    return table.sample(one, True).equals(table.sample(other, True))


def _doubt(field: str, indices: list[int], names: Sequence[str]) -> str:
    options = " or ".join(fields_option(names, {field: index}) for index in indices[:5])
    return f"{field} may be any of {listing([names[n] for n in indices])}; choose with {options}"


def fields_option(names: Sequence[str], chosen: dict[str, int]) -> str:
    """Spell `--fields`, with a column's position where its name would not single it out."""
    usable = {n for n in chosen.values() if re.fullmatch(r"(?!(column )?\d+$)[^,]+", names[n])}
    by_name = {n: names[n] for n in usable if names.count(names[n]) == 1}
    return "--fields " + shlex.quote(
        ",".join(f"{f}={by_name.get(n, n + 1)}" for f, n in chosen.items())
    )


def _given_column(column: str, names: Sequence[str]) -> list[int]:
    if column.isdecimal():
        return [int(column) - 1] * (1 <= int(column) <= len(names))
    alike = [n for n, name in enumerate(names) if column and plain(name) == plain(column)]
    return [n for n in alike if names[n] == column][:1] or alike[:1]
