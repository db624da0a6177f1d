"""Converts Confluent-framed Avro to JSON, so that the same definitions check both formats."""

from typing import Any
from urllib.parse import unquote, urlsplit

import orjson

from tidewalk.errors import InputError, TidewalkError

_NO_SUCH_SCHEMA = 40403


class AvroToJson:
    """A bad message raises InputError. A registry that fails raises ConnectionError: the message
    may well be good, so its step is tried again."""

    def __init__(self, registry_url: str) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
            from confluent_kafka.schema_registry.avro import AvroDeserializer
        except ImportError as error:
            raise TidewalkError("Avro input needs the extra `avro`: tidewalk[avro]") from error
        parts = urlsplit(registry_url)
        options = {"url": parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()}
        if parts.username:
            options["basic.auth.user.info"] = unquote(f"{parts.username}:{parts.password or ''}")
        self._registry: Any = SchemaRegistryClient(options)
        self._deserialize = AvroDeserializer(self._registry)
        self._readable: set[int] = set()

    def __call__(self, value: bytes) -> bytes:
        try:
            return orjson.dumps(self.read(value), default=str)
        except TypeError as error:
            raise InputError(f"not valid Avro: {error}") from None

    def read(self, value: bytes) -> Any:
        """Return the message as Python values."""
        if len(value) < 5 or value[0] != 0:
            raise InputError("not valid Avro: it does not start with a zero and a schema id")
        if (schema_id := int.from_bytes(value[1:5])) not in self._readable:
            self._fetch(schema_id)
            self._readable.add(schema_id)
        try:
            return self._deserialize(value)
        except Exception as error:  # the decoder fails in many ways on arbitrary bytes
            raise InputError(f"not valid Avro: {str(error) or type(error).__name__}") from None

    def _fetch(self, schema_id: int) -> None:
        """Get a schema and those that it refers to into the client's cache."""
        try:
            schemas = [self._registry.get_schema(schema_id)]
            for schema in schemas:
                for needed in schema.references or ():
                    found = self._registry.get_version(needed.subject, needed.version, True)
                    schemas.append(found.schema)
        except Exception as error:
            if getattr(error, "error_code", None) == _NO_SUCH_SCHEMA:
                raise InputError("the registry does not know this message's schema") from None
            status = getattr(error, "http_status_code", None)
            cause = f"answers with status {status}" if status else f"fails: {error}"
            raise ConnectionError(f"the schema registry {cause}") from None
