"""Reads messages that name their schema in a Confluent registry: Avro, JSON Schema or Protobuf."""

import functools
import io
from collections.abc import Callable
from decimal import Decimal
from importlib import import_module
from typing import Any
from urllib.parse import unquote, urlsplit

import orjson

from tidewalk.core.tls import STRICTNESS
from tidewalk.errors import InputError, TidewalkError

SCHEMA_ID_HEADER = "__value_schema_id"  # holds what would otherwise come before the value
# Each format's module in confluent-kafka.
REGISTRY_FORMATS = {"avro": "avro", "json-schema": "json_schema", "protobuf": "protobuf"}
_NO_SUCH_SCHEMA = 40403
_PREFIX_BYTES = {b"\0": 5, b"\1": 17}  # by the first byte: a number follows it, or a GUID


def is_framed(value: bytes) -> bool:
    return len(value) >= _PREFIX_BYTES.get(value[:1], len(value) + 1)


class Registry:
    """A bad message raises InputError. A registry that fails raises ConnectionError: the message
    may well be good, so its step is tried again."""

    def __init__(self, url: str, format: str) -> None:
        _module_for(format)
        from confluent_kafka.schema_registry import SchemaRegistryClient

        parts = urlsplit(url)
        options = {"url": parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()}
        if parts.username:
            options["basic.auth.user.info"] = unquote(f"{parts.username}:{parts.password or ''}")
        self._client: Any = SchemaRegistryClient(options)
        self._client._rest_client.verify.verify_flags &= ~STRICTNESS
        self._readers: dict[bytes, Callable[[bytes], Any]] = {}  # by prefix
        self._in_json: set[bytes] = set()  # the prefixes that JSON follows

    def to_json(self, value: bytes) -> bytes:
        if (prefix := self._prefix(value)) in self._in_json:
            return value[len(prefix) :]
        try:
            return orjson.dumps(self._read(prefix, value), default=_as_json)
        except TypeError as error:
            raise InputError(f"a field has no form in JSON: {error}") from None

    def read(self, value: bytes) -> Any:
        """Return the message as Python values."""
        return self._read(self._prefix(value), value)

    def _prefix(self, value: bytes) -> bytes:
        """Return the bytes that name the message's schema, once that has a reader."""
        if (prefix := value[: _PREFIX_BYTES.get(value[:1], 0)]) not in self._readers:
            if not is_framed(value):
                raise InputError("the message has no schema id, at its start or in a header")
            self._readers[prefix] = self._reader(prefix)
        return prefix

    def _read(self, prefix: bytes, value: bytes) -> Any:
        try:
            return self._readers[prefix](value)
        except Exception as error:  # the decoders fail in many ways on arbitrary bytes
            cause = str(error) or type(error).__name__
            raise InputError(f"the message does not fit its schema: {cause}") from None

    def _reader(self, prefix: bytes) -> Callable[[bytes], Any]:
        """The library's deserializers go through the whole schema again for each message."""
        schema, start = self._fetch(prefix), len(prefix)
        if schema.schema_type == "PROTOBUF":
            return _ProtobufReader(self._client, schema)
        if schema.schema_type == "JSON":
            # The events are validated anyway, and a schema's `$ref` could lead to any address.
            self._in_json.add(prefix)
            return lambda value: orjson.loads(value[start:])
        avro = _module_for("avro")
        from fastavro import schemaless_reader

        parsed = functools.cache(
            functools.partial(avro.AvroDeserializer(self._client)._get_parsed_schema, schema)
        )
        return lambda value: schemaless_reader(io.BytesIO(value[start:]), parsed())

    def _fetch(self, prefix: bytes) -> Any:
        """Get a schema, and those that it refers to, into the client's cache."""
        named, _ = _schema_id("AVRO", prefix)
        try:
            # That form is Protobuf's binary one, and no other kind of schema is changed by it.
            schemas = [
                self._client.get_schema_by_guid(str(named.guid), "serialized")
                if named.guid
                else self._client.get_schema(named.id, None, "serialized")
            ]
            for schema in schemas:
                for needed in schema.references or ():
                    version = needed.subject, needed.version, True, "serialized"
                    schemas.append(self._client.get_version(*version).schema)
        except Exception as error:
            if getattr(error, "error_code", None) == _NO_SUCH_SCHEMA:
                raise InputError("the registry does not know this message's schema") from None
            status = getattr(error, "http_status_code", None)
            cause = f"answers with status {status}" if status else f"fails: {error}"
            raise ConnectionError(f"the schema registry {cause}") from None
        return schemas[0]


class _ProtobufReader:
    """A message's class follows from its schema, and from the indexes after the prefix."""

    def __init__(self, client: Any, schema: Any) -> None:
        deserializer = _module_for("protobuf").ProtobufDeserializer
        from google.protobuf import empty_pb2, json_format, message_factory

        self._class_of = message_factory.GetMessageClass
        self._as_dict = functools.partial(
            json_format.MessageToDict,
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
            unquote_int64_if_possible=True,
        )
        self._parser, self._schema = deserializer(empty_pb2.Empty, None, client), schema
        self._classes: dict[bytes, Any] = {}  # by all that precedes a message

    def __call__(self, value: bytes) -> Any:
        for framing, message_class in self._classes.items():
            if value.startswith(framing):
                return self._as_dict(message_class.FromString(value[len(framing) :]))
        named, end = _schema_id("PROTOBUF", value)
        file, pool = self._parser._get_parsed_schema(self._schema)
        found = self._parser._get_message_desc(
            pool, pool.FindFileByName(file.name), named.message_indexes
        )
        self._classes[value[:end]] = self._class_of(found)
        return self(value)


def _schema_id(kind: str, value: bytes) -> tuple[Any, int]:
    """Also return where it ends."""
    from confluent_kafka.schema_registry.serde import SchemaId

    (named := SchemaId(kind)).from_bytes(stream := io.BytesIO(value))
    return named, stream.tell()


def _module_for(format: str) -> Any:
    try:
        return import_module(f"confluent_kafka.schema_registry.{REGISTRY_FORMATS[format]}")
    except ImportError as error:
        raise TidewalkError(f"the format {format} needs its extra: tidewalk[{format}]") from error


def _as_json(value: Any) -> Any:
    return orjson.Fragment(f"{value:f}") if isinstance(value, Decimal) else str(value)
