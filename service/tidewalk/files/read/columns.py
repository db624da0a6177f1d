"""Works out which of a file's columns holds which field, by their names and their values."""

import re
from collections.abc import Sequence
from itertools import combinations, permutations
from typing import NamedTuple

from tidewalk.errors import InputError
from tidewalk.files.read.layouts import Layout
from tidewalk.files.read.names import LONE, LOOSE, USUAL, Rank, candidates, plain, spellings
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.schemas import ATTRIBUTE, Schema
from tidewalk.files.read.values import Column, fields_option
from tidewalk.files.words import listing

Chosen = dict[str, Column]
Ranks = dict[Column, Rank]  # a field's candidates, the best-named first
_MAX_SEARCHED = 30  # columns whose values are looked at although their names say nothing


class Chooser(NamedTuple):
    """Finds a schema's fields among a table's columns. `--fields` overrides the usual names."""

    schema: Schema
    given: dict[str, str]  # field -> a name, a position from 1, or "" for none
    given_attributes: dict[str, str]

    @classmethod
    def of(cls, schema: Schema, options: ReadOptions) -> "Chooser":
        chooser = cls(schema.without_id() if options.id_from_name else schema, {}, {})
        for position, item in enumerate(",".join(options.fields).split(","), 1):
            name, equals, column = (part.strip() for part in item.partition("="))
            column = column if equals else str(position)
            field = name if name in schema.fields else schema.field_called(plain(name))
            if name in schema.attributes and name not in schema.fields:
                chooser.given_attributes[name] = column
            elif field:
                chooser.given[field] = column
                frames = plain(name).startswith("frame") and field not in schema.optional
                if frames and not (options.frame_rate or options.time_format):
                    raise InputError("--fields names a column of frames; give --frame-rate")
            elif name not in ("", "_"):
                known = listing([*schema.fields, *schema.attributes])
                raise InputError(f"--fields: {schema.noun} have no field {name!r}, only {known}")
        return chooser

    def following(self, layout: Layout) -> "Chooser":
        """Prefer the columns that a known layout has for its fields."""
        preferred = {f: plain(name) for f, name in re.findall(r"(\w+)=([^,]+)", layout.fields)}
        schema = self.schema.preferring(preferred)
        return self._replace(schema=schema.without_id() if layout.id_folder else schema)

    def by_position(self, fields: Sequence[str]) -> "Chooser":
        """Take the first columns for these fields, except where `--fields` says otherwise."""
        places = {field: str(n) for n, field in enumerate(fields, 1) if field != "_"}
        free = {field: n for field, n in places.items() if n not in self.given.values()}
        return self._replace(given=free | self.given)

    def recognised(self, names: Sequence[str]) -> int:
        """Count the names that stand for a field, by custom or by `--fields`."""
        given = {plain(column) for column in self.given.values() if not column.isdecimal()} - {""}
        return sum(bool(self.schema.field_called(n)) or n in given for n in map(plain, names))

    def has_fields(self, names: Sequence[str]) -> bool:
        """Whether these names, judged alone, have every field that is needed."""
        ranks, needed = self._ranks(names), [f for f, column in self.given.items() if column]
        return any(all(ranks[field] for field in (*form, *needed)) for form in self._forms())

    def choose(self, columns: list[Column]) -> Chosen:
        """Return each field's and attribute's column, or raise InputError."""
        names = [column.name for column in columns]
        ranks = {
            f: {columns[n]: r for n, r in each.items()} for f, each in self._ranks(names).items()
        }
        for field, wanted in self.given.items():
            if wanted and not ranks[field]:
                raise InputError(f"--fields names a column {wanted!r}, but has {listing(names)}")
        # As with GMT Date beside GMT Time, where both names fit a time.
        times = ranks.get("time", {})
        if "date" not in self.given and not ranks.get("date", True):
            days = {column: rank for column, rank in times.items() if column.holds_days()}
            if days and any(map(Column.holds_times_of_day, times)):
                ranks |= {"date": days, "time": {c: times[c] for c in times if c not in days}}
        # A form with usual names goes before one whose names only have the right words.
        form = min(
            self._forms(),
            key=lambda form: (
                sum(not ranks[field] for field in form) + ("op" in form and not ranks["op"]),
                sum(min(ranks[field].values()).tier == LOOSE for field in form if ranks[field]),
            ),
        )
        chosen: Chosen = {}
        fields = dict.fromkeys((*form, *self.schema.optional))
        for field in sorted(fields, key="id".__eq__):  # an id is judged by the times
            picked = self._pick(field, ranks[field], columns, chosen)
            chosen |= {field: _only(field, picked)} if picked else {}
        chosen = {field: chosen[field] for field in fields if field in chosen}
        if missing := [field for field in form if field not in chosen]:
            raise InputError(self._advice(missing, columns, chosen))
        self._check(form, chosen, ranks, names)
        further = self.schema.attributes
        return chosen | {ATTRIBUTE + a: self._attribute(a, columns, chosen) for a in further}

    def _forms(self) -> list[tuple[str, ...]]:
        """Return the schema's forms that agree with `--fields`, or all of them if none does."""
        chosen = {field for field, column in self.given.items() if column}
        forms = self.schema.forms
        return [form for form in forms if chosen <= {*form, *self.schema.optional}] or list(forms)

    def _ranks(self, names: Sequence[str]) -> dict[str, dict[int, Rank]]:
        """Rank each field's candidates. A field that a file may lack takes only usual names."""
        schema = self.schema
        given = {field: _given_column(column, names) for field, column in self.given.items()}
        free = ["" if [index] in given.values() else name for index, name in enumerate(names)]
        needed = {field for form in schema.forms if "op" not in form for field in form}
        needed |= set() if schema.times_only_order else {"time"}
        ranks = {
            key: candidates(field, free, key in needed) for key, field in schema.fields.items()
        }
        return ranks | {key: dict.fromkeys(found, Rank(USUAL)) for key, found in given.items()}

    def _pick(
        self, field: str, ranks: Ranks, columns: list[Column], chosen: Chosen
    ) -> list[Column]:
        """List the best-named columns whose values fit. More than one is a doubt."""
        free = [column for column in ranks if column not in chosen.values()]
        usual = [column for column in free if ranks[column].tier < LOOSE]
        if field in self.given:
            return list(ranks)
        if len(usual) == len(free) == 1 and field != "id":
            return usual
        kind = self.schema.fields[field].kind
        fit = [c for c in free if c.fits(kind, strictly=c not in usual)]
        fit = [c for c in fit if field != "id" or c in usual or c.holds_objects()]
        if not fit:  # its rows, if it has any, are then rejected with their reason
            return (usual or [column for column in free if column.head.is_empty()])[:1]
        best, *rest = fit
        if ties := [c for c in rest if ranks[c] == ranks[best] and not c.block.equals(best.block)]:
            return [best, *ties]
        if field in ("time", "t") and not self.schema.times_only_order:
            return [*(column for column in free if column.is_finer_time(best)), best]
        # A column `id` that never repeats over time may be the id of the row.
        vague = field == "id" and spellings(best.name)[-1] in ("id", "uid") and not best.repeats()
        if not (vague and "time" in chosen and chosen["time"].head.n_unique() > 1):
            return [best]
        rivals = [column for column in rest if column.holds_objects()]
        if best.counts_rows() and rivals and rivals[0] in usual:
            return rivals[:1]
        if best.counts_rows() and not rivals:
            unnamed = (c for c in columns[:_MAX_SEARCHED] if not self.recognised([c.name]))
            rivals = [column for column in unnamed if column.holds_objects()]
        return [*rivals, best]

    def _check(
        self, form: tuple[str, ...], chosen: Chosen, ranks: dict[str, Ranks], names: list[str]
    ) -> None:
        """Refuse columns that fit their fields, but not each other."""
        for one, other in combinations(form, 2):
            if chosen[one] is chosen[other]:
                raise InputError(f"--fields takes both {one} and {other} from {chosen[one].name!r}")
        for end, other in permutations((f for f in form if self.schema.fields[f].side), 2):
            if len(ranks[end]) > 1 and min(ranks[end].values()).tier == LONE:
                alike = [c for c in ranks[end] if c.fits("number") == chosen[other].fits("number")]
                if chosen[end] not in alike:  # the ends hold one sort of thing
                    _only(end, [*alike, chosen[end]])
        hours = [name for name in names if plain(name) in ("hour", "hours", "hr")]
        for field in chosen.keys() & {"time", "t"} - self.given.keys():
            if hours and plain(date := chosen[field].name) in ("date", "day"):
                raise InputError(
                    f"the time seems split over {date!r} and {hours[0]!r}; join them in one "
                    f"column, or give {fields_option(**{field: chosen[field]})} if it is not"
                )

    def _advice(self, missing: list[str], columns: list[Column], chosen: Chosen) -> str:
        """Say what is missing. Columns are suggested only if their values single them out."""
        free = [column for column in columns[:_MAX_SEARCHED] if column not in chosen.values()]
        ways: list[tuple[Column, ...]] = []
        match [self.schema.fields[field].kind for field in missing]:
            case ["id" | "time" as kind]:  # no coordinate differs from other numbers
                objects = [(c,) for c in free if missing == ["id"] and c.holds_objects()]
                ways += objects or [(column,) for column in free if column.fits(kind)]
            case ["id", "id"]:  # an edge's ends have ids in common
                ids = {column: {*column.head} for column in free if column.fits("id")}
                ways += [
                    (a, b) for a, b in combinations(ids, 2) if ids[a] & ids[b] and ids[a] != ids[b]
                ]
        options = [fields_option(**dict(zip(missing, way, strict=True))) for way in ways]
        names = listing(column.name for column in columns)
        unsure = "--fields " + ",".join(f"{field}=COLUMN" for field in missing)
        return (
            f"found no column for {' and '.join(missing)} among {names}; "
            f"give {' or '.join(options) if 0 < len(options) <= 3 else unsure}"
            + "; for one object a file give --id-from-name" * (missing == ["id"])
            + self.schema.hint
        )

    def _attribute(self, name: str, columns: list[Column], chosen: Chosen) -> Column:
        """Find the column with this very name, or else the one with a like name or ending in it."""
        given, names = self.given_attributes.get(name), [column.name for column in columns]
        matches = (
            [columns[index] for index in _given_column(given, names)]
            if given
            else [column for column in columns if column.name == name]
            or [column for field, column in chosen.items() if field == name]
            or [column for column in columns if plain(column.name) == plain(name)]
            or [column for column in columns if plain(name) in spellings(column.name)]
        )
        if not matches:
            raise InputError(
                f"has no column {given or name!r}, which an option names; "
                f"the columns are {listing(names)}"
            )
        return _only(name, matches)


def _only(field: str, columns: list[Column]) -> Column:
    """Return a field's one column, or offer the choice among several."""
    if len(columns) == 1:
        return columns[0]
    names = listing(column.name for column in columns)
    options = " or ".join(fields_option(**{field: column}) for column in columns[:5])
    raise InputError(f"{field} may be any of {names}; choose with {options}")


def _given_column(column: str, names: Sequence[str]) -> list[int]:
    if column.isdecimal():
        return [int(column) - 1] * (1 <= int(column) <= len(names))
    alike = [n for n, name in enumerate(names) if column and plain(name) == plain(column)]
    return [n for n in alike if names[n] == column][:1] or alike[:1]
