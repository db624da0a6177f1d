"""Messages as confluent-kafka's own serializers write them, read through a registry."""

import base64
import functools
import json
import math
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    json_format,
    message_factory,
    text_format,
)
from google.protobuf.timestamp_pb2 import Timestamp

from tests.registry import BY_TOPIC
from tidewalk.errors import InputError
from tidewalk.events import columns
from tidewalk.events.inputs import GRAPH_EVENTS, SPACE_EVENTS
from tidewalk.events.protobuf import dict_maker
from tidewalk.events.registry import Registry
from tidewalk.runtime.formats import decoder_for
from tidewalk.settings.worker import Settings

START = 1_700_000_000
PROTO = """
name: "fleet.proto" package: "fleet" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Other" }
message_type {
  name: "Ping"
  field { name: "id" number: 1 type: TYPE_INT64 }
  field { name: "time" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "x" number: 3 type: TYPE_DOUBLE }
  field { name: "y" number: 4 type: TYPE_DOUBLE }
}
"""


def avro_schema(time="double", x="double"):
    types = {"id": "long", "time": time, "x": x, "y": "double"}
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return json.dumps({"type": "record", "name": "Ping", "fields": fields})


@functools.cache
def protobuf_ping():
    pool = descriptor_pool.Default()
    pool.Add(text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("fleet.Ping"))


def writer(format, registry, **conf):
    """Turns a ping into a value and its headers."""
    client, conf, convert = registry.client, BY_TOPIC | conf, dict
    if format == "avro":
        serialize = AvroSerializer(client, avro_schema(), conf=conf)
    elif format == "json-schema":
        serialize = JSONSerializer('{"title": "Ping", "type": "object"}', client, conf=conf)
    else:
        serialize = ProtobufSerializer(message := protobuf_ping(), client, conf)

        def convert(ping):
            return message(**ping | {"time": Timestamp(seconds=ping["time"])})

    def write(ping):
        context = SerializationContext("pings", MessageField.VALUE, [])
        return {"value": serialize(convert(ping), context), "headers": context.headers}

    return write


@pytest.mark.parametrize(
    ("unit", "time"),
    [
        ("timestamp-millis", datetime.fromtimestamp(START + 0.25, UTC)),
        ("timestamp-micros", datetime.fromtimestamp(START + 0.25, UTC)),
        ("local-timestamp-micros", datetime(2023, 11, 14, 22, 13, 20, 250_000)),
        ("timestamp-nanos", START * 10**9 + 250_000_000),
    ],
)
def test_avro_decimals_are_numbers_and_times_have_any_unit(registry, unit, time):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 9}
    schema = avro_schema({"type": "long", "logicalType": unit}, decimal)
    ping = {"id": 7, "time": time, "x": Decimal("-0.000000125"), "y": 2}
    context = SerializationContext("pings", MessageField.VALUE)
    value = AvroSerializer(registry.client, schema, conf=BY_TOPIC)(ping, context)
    space = {"radius": 5, "max_gap": 5, "format": "avro"}
    settings = Settings(schema_registry=registry.url, spaces={"fleet": space})
    decoded = decoder_for(SPACE_EVENTS, settings, "fleet", Counter()).decode([value])
    assert decoded.faults == []
    assert columns.times(decoded, "time").tolist() == pytest.approx([START + 0.25], abs=1e-6)
    assert decoded.numbers("x").tolist() == [-1.25e-7]


def test_a_weight_that_is_no_number_does_not_pass_for_none(registry):
    types = {"source": "long", "target": "long", "weight": ["null", "double"]}
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    write = registry.avro_writer({"type": "record", "name": "Edge", "fields": fields})
    weights = None, math.nan, math.inf, 2.0
    values = [write({"source": 1, "target": 2, "weight": each}) for each in weights]
    settings = Settings(schema_registry=registry.url, graphs={"social": {"format": "avro"}})
    decoded = decoder_for(GRAPH_EVENTS, settings, "social", Counter()).decode(values)
    assert [(each.message, each.reason[:6]) for each in decoded.faults] == [
        (1, "weight"),
        (2, "weight"),
    ]


def test_an_avro_schema_may_refer_to_others(registry):
    place = {"type": "record", "name": "Place", "fields": [{"name": "x", "type": "long"}]}
    ping = {"type": "record", "name": "Ping", "fields": [{"name": "at", "type": "Place"}]}
    registry.prefix(place)
    prefix = registry.prefix(ping, references=[{"name": "Place", "subject": "any", "version": 1}])
    assert Registry(registry.url, "avro").read(prefix + b"\6") == {"at": {"x": 3}}


def test_a_protobuf_message_may_be_nested_and_import_types(registry):
    def register(text, **described):
        file = text_format.Parse(f'syntax: "proto3" {text}', descriptor_pb2.FileDescriptorProto())
        schema = base64.b64encode(file.SerializeToString()).decode()
        return registry.register({"schema": schema, "schemaType": "PROTOBUF", **described})

    def holding(name, kind):
        return f'field {{ name: "{name}" number: 1 type: TYPE_MESSAGE type_name: ".{kind}" }}'

    place = register(f"""dependency: "google/type/latlng.proto"
        message_type {{ name: "Place" {holding("point", "google.type.LatLng")} }}""")
    number = register(
        f"""package: "a.b" dependency: "place.proto"
        message_type {{ name: "Outer" nested_type {{ name: "Ping" {holding("at", "Place")} }} }}""",
        references=[{"name": "place.proto", "subject": "any", "version": place}],
    )
    prefix, read = b"\0" + number.to_bytes(4), Registry(registry.url, "protobuf").read
    point = {"latitude": 0, "longitude": 0}
    # The indexes are a count and then as many numbers, all doubled. A lone 0 is the first message.
    assert read(prefix + b"\4\0\0" + b"\n\2\n\0") == {"at": {"point": point}}
    assert read(prefix + b"\0") == {}
    for rest, cause in ((b"\2\2", "no message number 1"), (b"\4\0\0\n\7", ""), (b"", "EOF")):
        with pytest.raises(InputError, match=f"does not fit its schema: .*{cause}"):
            read(prefix + rest)


@pytest.mark.parametrize("syntax", ["proto2", "proto3"])
@pytest.mark.parametrize("extra", ["TYPE_SINT32", "TYPE_FLOAT", "TYPE_BYTES"])
def test_protobuf_messages_become_what_the_library_makes_of_them(syntax, extra):
    kinds = {"id": "TYPE_STRING", "count": "TYPE_UINT64", "x": "TYPE_DOUBLE", "on": "TYPE_BOOL"}
    fields = [{"name": name, "type": kind} for name, kind in (kinds | {"extra": extra}).items()]
    for name, kind in (("time", ".google.protobuf.Timestamp"), ("next", ".Ping")):
        fields.append({"name": name, "type": "TYPE_MESSAGE", "type_name": kind})
    fields = [field | {"number": number} for number, field in enumerate(fields, 1)]
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile((imported := Timestamp.DESCRIPTOR.file).serialized_pb)
    types = [{"name": "Ping", "field": fields}]
    pool.Add(
        descriptor_pb2.FileDescriptorProto(
            name="ping", syntax=syntax, dependency=[imported.name], message_type=types
        )
    )
    ping = message_factory.GetMessageClass(pool.FindMessageTypeByName("Ping"))
    full = {"id": "é", "count": 2**50, "x": -0.1, "on": True, "time": {"seconds": START}}
    full["extra"] = {"TYPE_SINT32": -3, "TYPE_FLOAT": 43.7, "TYPE_BYTES": b"\xff"}[extra]
    for message in (ping(), ping(x=0, next={}), ping(**full, next=full | {"next": full})):
        assert dict_maker(ping.DESCRIPTOR)(message) == json_format.MessageToDict(
            message, always_print_fields_with_no_presence=True, unquote_int64_if_possible=True
        )


def test_each_format_is_read_with_its_id_in_front_or_in_a_header_from_the_right_registry(
    site, registry
):
    site.configure(schema_registry=registry.url)
    producer, names = site.producer(), []
    for format in ("avro", "json-schema", "protobuf"):
        names.append(name := site.space(format, format=format))
        site.create_topic(site.input_topic(name))
        in_header = {"schema.id.serializer": header_schema_id_serializer}
        writers = writer(format, registry), writer(format, registry, **in_header)
        for second in range(10):
            for number, write in enumerate(writers):
                ping = {"id": number, "time": START + second, "x": 30 * number, "y": 0}
                producer.produce(site.input_topic(name), **write(ping))
    assert producer.flush(60) == 0

    # This one gives the first id to another schema, and lacks the others.
    other = {"type": "record", "name": "Order", "fields": [{"name": "item", "type": "long"}]}
    right, registry.schemas = registry.schemas, [{"schema": json.dumps(other)}]
    site.start()
    for name in names:
        site.wait(lambda name=name: "check schema_registry" in str(site.status(name).get("reason")))
    registry.schemas = right
    for name in names:
        site.wait_status(name, events=20)
        (contact,) = site.wait(lambda name=name: site.read(name, "contacts"))
        assert contact == {"op": "start", "a": "0", "b": "1", "time": START, "x": 15, "y": 0}
        assert site.read(name, "rejected") == []
