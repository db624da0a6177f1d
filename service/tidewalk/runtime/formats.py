"""Chooses how a network's input messages are decoded."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from tidewalk.core.byte_strings import ByteStrings, Strings
from tidewalk.core.coded import IdLists
from tidewalk.events.debezium import DebeziumToJson
from tidewalk.events.decode import Decoder
from tidewalk.events.decoded import Decoded
from tidewalk.events.gtfs import FeedToJson
from tidewalk.events.inputs import Watermark
from tidewalk.events.json_rows import JsonColumn, json_rows
from tidewalk.events.registry import REGISTRY_FORMATS, SCHEMA_ID_HEADER, Registry, is_framed
from tidewalk.input_rules.edges import DEFAULT_OP
from tidewalk.settings.worker import Settings
from tidewalk.storage.kafka.client import BATCH_BYTES
from tidewalk.storage.kafka.record_batches import FetchedBatches, outgoing_batches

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


def prefix_header(settings: Settings, name: str) -> str | None:
    """The header, if any, that may hold the start of a network's messages."""
    may_be_framed = settings.network(name).format in (*REGISTRY_FORMATS, "debezium")
    return SCHEMA_ID_HEADER if may_be_framed and settings.schema_registry else None


def require_right_registry(values: Strings, decoded: Decoded) -> None:
    """For a batch that gave no event, before any has: a wrong registry would reject every one."""
    for fault in decoded.faults:
        if is_framed(values[fault.message] or b""):
            raise ConnectionError(
                "no message can be read so far, so check schema_registry and fields; "
                f"the first fault is: {fault.reason}"
            )


def warm_up_messages(keyed: bool = False) -> None:
    """Compile the kernels that read and write messages, or load them from the cache."""
    texts = json_rows([(b'{"watermark":', JsonColumn.of(np.zeros(1)))], b"}", 1)
    JsonColumn.of(IdLists(np.array(["id"], object), *np.array([[0], [0], [1]])))
    (batch,) = outgoing_batches(texts, texts, 0, BATCH_BYTES)
    fetched = FetchedBatches(("", 0), bytes(batch.sealed(False, (-1, -1, 0))), 0, (), True)
    values = ByteStrings.joined([fetched.take(1).values, ByteStrings.of([b'{"watermark":"0"}'])])
    Decoder([Watermark], {}, BATCH_BYTES).decode(values)
    if keyed:
        values.hashes()


def require_extras(settings: Settings) -> None:
    """Raise TidewalkError if a network's format needs a package that is not installed."""
    for name in settings.networks:
        _to_json(settings, name, Counter())


def _to_json(
    settings: Settings, name: str, passed_over: Counter[str]
) -> Callable[[bytes], bytes] | None:
    network = settings.network(name)
    registry = settings.schema_registry.get_secret_value() if settings.schema_registry else None
    if network.format in REGISTRY_FORMATS and registry:
        return Registry(registry, network.format).to_json
    if network.format == "debezium":
        read_avro = Registry(registry, "avro").read if registry else None
        default_op = getattr(network, "default_op", DEFAULT_OP)
        return DebeziumToJson(network.fields, default_op, read_avro, passed_over)
    if network.format == "gtfs-realtime":
        return FeedToJson({*network.fields.values(), *network.decoded_attributes}, passed_over)
    return None
