"""Chooses how a network's input messages are decoded."""

from collections import Counter
from collections.abc import Callable, Sequence

from tidewalk.events.avro import AvroToJson
from tidewalk.events.debezium import DebeziumToJson
from tidewalk.events.decode import Decoder
from tidewalk.events.gtfs import FeedToJson
from tidewalk.input_rules.edges import DEFAULT_OP
from tidewalk.settings import Settings

_FEED_BYTES = 16 * 2**20  # one feed message holds a whole fleet


def decoder_for(
    definitions: Sequence[type], settings: Settings, name: str, passed_over: Counter[str]
) -> Decoder:
    """`passed_over` will count, by cause, the input that is neither an event nor a fault."""
    network, max_bytes = settings.network(name), settings.max_message_bytes
    if network.format == "gtfs-realtime" and "max_message_bytes" not in settings.model_fields_set:
        max_bytes = _FEED_BYTES
    to_json = _to_json(settings, name, passed_over)
    if network.format == "debezium":  # its converter has read the columns that `fields` names
        return Decoder(definitions, {}, max_bytes, to_json, takes_null=True)
    attributes = network.decoded_attributes
    return Decoder(definitions, network.fields, max_bytes, to_json, attributes=attributes)


def require_extras(settings: Settings) -> None:
    """Raise TidewalkError if a network's format needs a package that is not installed."""
    for name in settings.networks:
        _to_json(settings, name, Counter())


def _to_json(
    settings: Settings, name: str, passed_over: Counter[str]
) -> Callable[[bytes], bytes] | None:
    network = settings.network(name)
    registry = settings.schema_registry.get_secret_value() if settings.schema_registry else None
    if network.format == "avro" and registry:
        return AvroToJson(registry)
    if network.format == "debezium":
        read_avro = AvroToJson(registry).read if registry else None
        default_op = getattr(network, "default_op", DEFAULT_OP)
        return DebeziumToJson(network.fields, default_op, read_avro, passed_over)
    if network.format == "gtfs-realtime":
        return FeedToJson({*network.fields.values(), *network.decoded_attributes}, passed_over)
    return None
