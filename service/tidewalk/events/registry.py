"""Reads messages that name their schema in a Confluent registry: Avro, JSON Schema or Protobuf."""

import math
from collections.abc import Callable
from decimal import Decimal
from importlib import import_module
from typing import Any
from urllib.parse import unquote, urlsplit
from uuid import UUID

import orjson

from tidewalk.core.tls import STRICTNESS
from tidewalk.errors import InputError, MissingExtra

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
        # The client has no option for this, and takes no TLS context.
        self._client._rest_client.verify.verify_flags &= ~STRICTNESS
        self._readers: dict[bytes, Callable[[bytes], Any]] = {}  # by prefix
        self._in_json: set[bytes] = set()  # the prefixes that JSON follows

    def to_json(self, value: bytes) -> bytes:
        if (prefix := self._prefix(value)) in self._in_json:
            return value[len(prefix) :]
        try:
            text = orjson.dumps(record := self._read(prefix, value), default=_as_json)
            # orjson writes null for NaN and infinity, which would pass for a value left out.
            return orjson.dumps(_spelled(record), default=_as_json) if b"null" in text else text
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
        schema, references = self._fetch(prefix)
        if schema.schema_type == "PROTOBUF":
            _module_for("protobuf")
            from tidewalk.events.protobuf import ProtobufReader

            return ProtobufReader(schema, references)
        if schema.schema_type == "JSON":
            # The library's deserializer would add only a check against the schema, whose `$ref`
            # could lead to any address. The events are validated anyway.
            self._in_json.add(prefix)
            return lambda value: orjson.loads(value[len(prefix) :])
        deserializer: Callable[[bytes], Any] = _module_for("avro").AvroDeserializer(self._client)
        return deserializer

    def _fetch(self, prefix: bytes) -> tuple[Any, dict[str, Any]]:
        """Return a schema, and those that it refers to by their names. The client keeps them."""
        number, form = prefix[1:], "serialized"  # Protobuf's binary form; other kinds have but one
        try:
            if len(number) == 4:
                schema = self._client.get_schema(int.from_bytes(number), None, form)
            else:
                schema = self._client.get_schema_by_guid(str(UUID(bytes=number)), form)
            references, needed = {}, list(schema.references or ())
            for each in needed:
                if each.name not in references:
                    found = self._client.get_version(each.subject, each.version, True, form).schema
                    references[each.name] = found
                    needed += found.references or ()
        except Exception as error:
            if getattr(error, "error_code", None) == _NO_SUCH_SCHEMA:
                raise InputError("the registry does not know this message's schema") from None
            status = getattr(error, "http_status_code", None)
            cause = f"answers with status {status}" if status else f"fails: {error}"
            raise ConnectionError(f"the schema registry {cause}") from None
        return schema, references


def _module_for(format: str) -> Any:
    try:
        return import_module(f"confluent_kafka.schema_registry.{REGISTRY_FORMATS[format]}")
    except ImportError as error:
        raise MissingExtra(f"the format {format}", format) from error


def _spelled(value: Any) -> Any:
    """Replace each number that JSON lacks by its name."""
    if isinstance(value, dict):
        return {name: _spelled(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_spelled, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _as_json(value: Any) -> Any:
    return orjson.Fragment(f"{value:f}") if isinstance(value, Decimal) else str(value)
