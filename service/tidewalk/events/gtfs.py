"""Converts a GTFS Realtime feed message to a JSON array with a ping for each vehicle position."""

from collections import Counter
from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Any

import orjson

from tidewalk.errors import InputError, MissingExtra
from tidewalk.input_rules.feeds import FEED_FIELDS


class FeedToJson:
    """Pings have `id`, `time`, `lat`, `lon`, and the `wanted` fields.

    A damaged message raises InputError. Entities that give no position count in `passed_over`.
    """

    def __init__(self, wanted: Collection[str], passed_over: Counter[str]) -> None:
        try:
            from google.protobuf.message import DecodeError
            from google.transit import gtfs_realtime_pb2 as bindings
        except ImportError as error:
            raise MissingExtra("GTFS Realtime input", "gtfs") from error
        self._parse, self._damage = bindings.FeedMessage.FromString, DecodeError
        self._readers = [
            (name, _reader(bindings.FeedEntity(), path))
            for name, path in FEED_FIELDS.items()
            if name in ("lat", "lon", *wanted)
        ]
        self._passed_over = passed_over

    def __call__(self, value: bytes) -> bytes:
        try:
            feed = self._parse(value)
        except self._damage:
            raise InputError("not valid GTFS Realtime: it is not a whole feed message") from None
        if not feed.HasField("header"):
            raise InputError("not valid GTFS Realtime: it has no header")
        pings, feed_time = [], feed.header.timestamp or None
        for entity in feed.entity:
            vehicle = entity.vehicle
            if entity.is_deleted or not vehicle.HasField("position"):
                self._passed_over["deleted" if entity.is_deleted else "no_position"] += 1
                continue
            ping = {name: read(entity) for name, read in self._readers}
            ping["id"] = vehicle.vehicle.id or entity.id
            ping["time"] = vehicle.timestamp or feed_time
            pings.append(ping)
        # The bindings give bytes for a string that is not UTF-8.
        return orjson.dumps(pings, default=lambda text: text.decode(errors="backslashreplace"))


def _reader(blank_entity: Any, path: str) -> Callable[[Any], Any]:
    """Return a function that reads a field of an entity, and gives an enum's value by name.

    A field that is not set gives the specification's default, or else None: 0 is a direction too.
    """
    parent_path, _, name = path.rpartition(".")
    parent_of = attrgetter(parent_path)
    field = parent_of(blank_entity).DESCRIPTOR.fields_by_name[name]
    names = {each.number: each.name for each in field.enum_type.values} if field.enum_type else {}
    has_default = field.has_default_value

    def read(entity: Any) -> Any:
        parent = parent_of(entity)
        value = getattr(parent, name)
        if not (value or has_default or parent.HasField(name)):
            return None
        return names[value] if names else value

    return read
