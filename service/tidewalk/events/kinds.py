"""Derives from a pydantic definition how one kind of event is validated, singly and as columns."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NotRequired, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasChoices, AliasGenerator, AliasPath, ConfigDict, Field, TypeAdapter
from pydantic_core import SchemaValidator, core_schema
from typing_extensions import TypedDict

from tidewalk.core.byte_strings import Bytes, ByteStrings, Indices
from tidewalk.events.dates import usual_dates
from tidewalk.events.inputs import Attribute, Id, Time
from tidewalk.events.scanning import Cells, Path
from tidewalk.events.tokens import TokenCache

Mask = NDArray[np.bool_]

_TIMES: Any = (Time, cast(Any, NotRequired)[cast(Any, Time) | None])
_INVALID = frozenset[None]()  # no JSON gives this value


def attribute_key(name: str) -> str:
    """The column of an attribute, which none of the event's own fields has."""
    return f"@{name}"


def _alias_path(dotted: str) -> AliasPath:
    first, *rest = dotted.split(".")
    return AliasPath(first, *(int(part) if part.isdecimal() else part for part in rest))


def _with_attributes(definition: Any, paths: Mapping[str, str]) -> Any:
    """Add attributes, which are None if missing. A dot nests, or else is part of a flat name."""
    forms: Any = (Annotated, TypedDict)  # built at run time, out of a checker's sight
    annotated, typed_dict = forms
    added = {
        attribute_key(name): annotated[
            Attribute, Field(None, validation_alias=AliasChoices(_alias_path(path), path))
        ]
        for name, path in paths.items()
    }
    return typed_dict(definition.__name__, definition.__annotations__ | added)


class EventKind:
    """Validates one kind of event, whose fields a topic may have renamed."""

    def __init__(
        self, definition: Any, fields: Mapping[Any, str], attributes: Sequence[str]
    ) -> None:
        def path(name: str) -> AliasPath:
            return _alias_path(fields.get(name, name))

        self.required = len(definition.__required_keys__)
        if paths := {name: fields.get(name, name) for name in attributes}:
            definition = _with_attributes(definition, paths)
        config = ConfigDict(strict=True, allow_inf_nan=False, cache_strings="keys")
        if fields:
            config["alias_generator"] = AliasGenerator(validation_alias=path)
        # A TypedDict takes its configuration from the type around it.
        adapter: Any = TypeAdapter(definition | None, config=config)
        self.validate = adapter.validator.validate_json
        schema, annotations = adapter.core_schema["schema"], definition.__annotations__
        self.fields = [
            EventField(name, field, schema["config"], annotations[name])
            for name, field in schema["fields"].items()
        ]
        # With one cache, an id is one object at either end of an edge. See `RecurringIds`.
        ids = [field for field in self.fields if field.is_id]
        for field in ids[1:]:
            field.tokens = ids[0].tokens

    def columns_of(self, events: list[Any]) -> dict[str, NDArray[Any]]:
        """Turn what `validate` returned into columns."""
        return {
            field.name: field.column([event.get(field.name) for event in events])
            for field in self.fields
            if field.has_column
        }

    def read(
        self, data: Bytes, cells: Cells, nodes: Mapping[Path, int]
    ) -> tuple[Mask, dict[str, NDArray[Any]]]:
        """Return which events are certainly valid as this kind, and the columns of all."""
        found = [(field, field.cells(cells, nodes)) for field in self.fields]
        fits, columns = np.ones(len(cells.message), bool), dict[str, NDArray[Any]]()
        for field, (_, sizes, _) in found:
            fits &= sizes >= field.required
        for field, (starts, sizes, numbers) in found:
            if (present := fits & (sizes > 0)).any():
                values, invalid = field.read(ByteStrings(data, starts, sizes), numbers, present)
                fits[invalid] = False
                columns |= {field.name: values} if field.has_column else {}
        return fits, columns


class EventField:
    """Reads a field's scalars. pydantic judges each distinct one, bar usual floats and dates."""

    def __init__(self, name: str, field: Any, config: Any, annotation: Any) -> None:
        self.name, self.required, self.is_id = name, field["required"], annotation == Id
        self._is_time = annotation in _TIMES
        self.has_column = field["schema"]["type"] != "none"
        self.paths = _paths(field.get("validation_alias", name))
        self._bounds = _float_bounds(field["schema"])
        self._dtype: type = float if self._bounds else object
        each = core_schema.with_default_schema(
            field["schema"], default=_INVALID, on_error="default"
        )
        self._validator = SchemaValidator(core_schema.list_schema(each), config)
        self.tokens = TokenCache(self._validate, self._dtype)

    def column(self, values: list[Any]) -> NDArray[Any]:
        return np.fromiter(map(str, values) if self.is_id else values, self._dtype, len(values))

    def _validate(self, tokens: bytes) -> tuple[NDArray[Any], Mask]:
        values = self._validator.validate_json(tokens)
        valid = np.array([value is not _INVALID for value in values])
        for row in np.flatnonzero(~valid).tolist():
            values[row] = None
        return self.column(values), valid

    def cells(self, cells: Cells, nodes: Mapping[Path, int]) -> list[NDArray[Any]]:
        """The start, the size and the number at the first of its paths that an event has."""
        first, *others = (nodes[path] for path in self.paths)
        columns = cells.starts, cells.sizes, cells.numbers
        found = [column[first] for column in columns]
        for node in others:
            if node != first and cells.sizes[node].any():
                pairs = zip(found, columns, strict=True)
                found = [np.where(found[1] != 0, own, column[node]) for own, column in pairs]
        return found

    def read(
        self, tokens: ByteStrings, numbers: NDArray[np.float64], present: Mask
    ) -> tuple[NDArray[Any], Indices]:
        """Return a column with the values that are present, and the rows of the invalid ones."""
        if self._bounds:
            values = np.where(present, numbers, np.nan)
            if self._is_time and len(rows := np.flatnonzero(present & np.isnan(values))):
                values[rows] = usual_dates(tokens.take(rows))
            present = present & ~((values >= self._bounds[0]) & (values <= self._bounds[1]))
        elif present.all():
            values, valid = self.tokens.values_of(tokens)
            return values, np.flatnonzero(~valid)
        else:
            values = np.empty(len(present), object)
        if not len(rows := np.flatnonzero(present)):
            return values, rows
        values[rows], valid = self.tokens.values_of(tokens.take(rows))
        return values, rows[~valid]


def _paths(alias: Any) -> list[Path]:
    """An alias is a key, a path, or a list of paths."""
    if isinstance(alias, str):
        return [(alias,)]
    return list(map(tuple, alias)) if isinstance(alias[0], list) else [tuple(alias)]


def _float_bounds(schema: Any) -> tuple[float, float] | None:
    """Return the bounds within which a schema takes every number as that float, if it does."""
    if schema["type"] == "nullable":
        return _float_bounds(schema["schema"])
    if schema["type"] == "union" and schema.get("mode") == "left_to_right":
        return _float_bounds(schema["choices"][0])
    if schema["type"] == "float" and schema.keys() <= {"type", "ge", "le", "metadata"}:
        return schema.get("ge", -math.inf), schema.get("le", math.inf)
    return None
