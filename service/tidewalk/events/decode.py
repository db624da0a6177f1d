"""Decodes input messages into valid events, and gives a reason for each one that is not valid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from pydantic import (
    AliasChoices,
    AliasGenerator,
    AliasPath,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import from_json
from typing_extensions import TypedDict

from tidewalk.errors import InputError
from tidewalk.events.inputs import Attribute

_OPENING_BRACKET = ord("[")
_MAX_SHOWN = 60


class Fault(NamedTuple):
    """What was wrong with a message, or with the event at `item` of a message's array."""

    message: int
    item: int | None
    reason: str


@dataclass
class Decoded:
    """A batch's valid events in order, and the faults of its other events.

    `runs` has an entry (first row, definition) wherever the kind of event changes.
    """

    events: list[Any] = field(default_factory=list)
    runs: list[tuple[int, type]] = field(default_factory=list)
    origins: list[Any] = field(default_factory=list)  # a message's index, or (that, item)
    faults: list[Fault] = field(default_factory=list)

    def refuse(self, row: int, reason: str) -> None:
        """Note that an engine turned down one of the events."""
        origin = self.origins[row]
        message, item = origin if isinstance(origin, tuple) else (origin, None)
        self.faults.append(Fault(message, item, reason))

    def split_off(self, definition: type) -> "Decoded":
        """Remove the events of one kind, and return them. Their faults are still noted here."""
        taken = Decoded(runs=[(0, definition)], faults=self.faults)
        if any(kind is definition for _, kind in self.runs):
            spans, events, origins = self.spans(), self.events, self.origins
            self.events, self.runs, self.origins = [], [], []
            for start, stop, kind in spans:
                part = taken if kind is definition else self
                part.runs.append((len(part.events), kind))
                part.events += events[start:stop]
                part.origins += origins[start:stop]
        return taken

    def spans(self) -> list[tuple[int, int, type]]:
        """List each run of events of one kind as (start, stop, definition)."""
        stops = [start for start, _ in self.runs[1:]] + [len(self.events)]
        runs = zip(self.runs, stops, strict=False)
        return [(start, stop, kind) for (start, kind), stop in runs if start < stop]


def attribute_key(name: str) -> str:
    """The key of an attribute in a decoded event, which none of the event's own fields has."""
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


class _Kind:
    """Validates one kind of event, whose fields a topic may have renamed."""

    def __init__(
        self, definition: Any, fields: Mapping[Any, str], attributes: Sequence[str]
    ) -> None:
        def path(name: str) -> AliasPath:
            return _alias_path(fields.get(name, name))

        self.definition = definition
        self.required = len(definition.__required_keys__)
        if paths := {name: fields.get(name, name) for name in attributes}:
            definition = _with_attributes(definition, paths)
        config = ConfigDict(strict=True, allow_inf_nan=False, cache_strings="keys")
        if fields:
            config["alias_generator"] = AliasGenerator(validation_alias=path)
        # A TypedDict takes its configuration from the type around it.
        self.one = TypeAdapter(definition | None, config=config).validator.validate_json
        self.many = TypeAdapter(list[definition], config=config).validator.validate_json


class Decoder:
    """Validates message by message, so that two broken messages never fuse into a valid one.

    No event fits two of the definitions, so the one that fitted last can be tried first.
    `to_json` turns another format into JSON, and raises InputError for a message that it cannot.
    With `takes_null` it is also given the null and empty messages, as no bytes.
    """

    def __init__(
        self,
        definitions: Sequence[type],
        fields: Mapping[Any, str],
        max_bytes: int,
        to_json: Callable[[bytes], bytes] | None = None,
        takes_null: bool = False,
        attributes: Sequence[str] = (),
    ) -> None:
        self._kinds = [_Kind(definition, fields, attributes) for definition in definitions]
        self._usual = self._kinds[0]
        self._max_bytes = max_bytes
        self._to_json, self._takes_null = to_json, takes_null

    def decode(self, values: Sequence[bytes | None]) -> Decoded:
        decoded = Decoded(runs=[(0, self._usual.definition)])
        events, origins = decoded.events, decoded.origins
        quick_bytes = 0 if self._to_json else self._max_bytes
        for index, value in enumerate(values):
            if value and len(value) <= quick_bytes and value[0] != _OPENING_BRACKET:
                try:
                    event = self._usual.one(value)
                except ValidationError:
                    event = None
                if event is not None:
                    events.append(event)
                    origins.append(index)
                    continue
            try:
                self._take_message(self._json(value), index, decoded)
            except InputError as error:
                decoded.faults.append(Fault(index, None, str(error)))
        return decoded

    def _json(self, value: bytes | None) -> bytes:
        if not value and self._to_json and self._takes_null:
            return self._to_json(b"")
        if not value:
            raise InputError("the message is null" if value is None else "the message is empty")
        if len(value) > self._max_bytes:
            raise InputError(
                f"the message is too large: {len(value):,} bytes, "
                f"and max_message_bytes is {self._max_bytes:,}"
            )
        return self._to_json(value) if self._to_json else value

    def _take_message(self, text: bytes, index: int, decoded: Decoded) -> None:
        if not text.lstrip().startswith(b"["):
            self._take_event(text, index, decoded)
            return
        try:
            events = self._usual.many(text)
        except ValidationError:
            self._take_items(text, index, decoded)
        else:
            decoded.events += events
            decoded.origins += [(index, item) for item in range(len(events))]

    def _take_items(self, text: bytes, index: int, decoded: Decoded) -> None:
        """Keep the good events of an array that has bad ones, or ones of several kinds."""
        for item, event in enumerate(_parsed(text)):
            try:
                self._take_event(_as_json(event), (index, item), decoded)
            except InputError as error:
                decoded.faults.append(Fault(index, item, str(error)))

    def _take_event(self, text: bytes, origin: Any, decoded: Decoded) -> None:
        if not isinstance(parsed := _parsed(text), dict):
            raise InputError(f"an event is a JSON object, not {_shown(parsed)}")
        misfits = []
        for kind in self._kinds:
            try:
                event = kind.one(text)
            except ValidationError as error:
                faults = error.errors(include_url=False)
                present = kind.required - sum(fault["type"] == "missing" for fault in faults)
                misfits.append((present, faults))
                continue
            if kind is not self._usual:
                self._usual = kind
                decoded.runs.append((len(decoded.events), kind.definition))
            decoded.events.append(event)
            decoded.origins.append(origin)
            return
        # The event was most likely meant as the kind of which it has the most fields.
        raise InputError(_reason(max(misfits, key=lambda misfit: misfit[0])[1]))


def _parsed(text: bytes) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _as_json(event: Any) -> bytes:
    return _ANYTHING.dump_json(event)


def _shown(value: Any) -> str:
    text = _as_json(value).decode()
    return text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + "…"


def _reason(faults: list[Any]) -> str:
    """Explain pydantic's errors in one clause a field, though a union reports several."""
    clauses: dict[str, str] = {}
    for fault in faults:
        path = [str(part) for part in fault["loc"]]
        member = path.pop() if _is_union_member(path[-1]) else ""
        name = ".".join(path)
        if fault["type"] == "missing":
            clauses[name] = f"{name} is missing"
            continue
        if member and fault["type"].endswith(("_type", "_parsing")):
            wanted = "a string or an integer" if "constrained" in member else "a number or ISO 8601"
            cause = f"should be {wanted}"
        else:
            cause = fault["msg"].removeprefix("Input ").removeprefix("String ")
        clauses.setdefault(name, f"{name} {cause}, but is {_shown(fault['input'])}")
    return "; ".join(clauses.values())


def _is_union_member(part: str) -> bool:
    return part in ("float", "constrained-str", "constrained-int") or part.startswith("function-")


_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_inf_nan="constants"))
