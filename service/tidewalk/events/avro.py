"""Confluent-framed Avro as JSON, so that one set of definitions checks both."""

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
        self._deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry_url}))

    def __call__(self, value: bytes) -> bytes:
        import httpx2
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        try:
            return orjson.dumps(self._deserialize(value), default=str)
        except SchemaRegistryError as error:
            if error.error_code == _NO_SUCH_SCHEMA:
                raise InputError("the registry does not know this message's schema") from None
            status = error.http_status_code
            raise ConnectionError(f"the schema registry answers with status {status}") from None
        except httpx2.HTTPError as error:
            raise ConnectionError(f"cannot reach the schema registry: {error}") from None
        except Exception as error:  # the decoder fails in many ways on arbitrary bytes
            raise InputError(f"not valid Avro: {error or type(error).__name__}") from None
