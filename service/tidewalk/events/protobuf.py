"""Reads Protobuf messages whose classes are known only from a schema registry."""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

_OWN_FILE = "<schema>"


class ProtobufReader:
    """Turns the messages of one schema into dicts. `references` has the files that it imports."""

    def __init__(self, schema: Any, references: Mapping[str, Any]) -> None:
        self._schemas = {**references, _OWN_FILE: schema}
        self._pool = descriptor_pool.DescriptorPool()
        self._files: dict[str, Any] = {}
        self._deserializers: dict[bytes, Callable[[bytes], Any]] = {}  # by all before a message

    def __call__(self, value: bytes) -> Any:
        for framing, deserialize in self._deserializers.items():
            if value.startswith(framing):
                return MessageToDict(
                    deserialize(value),
                    always_print_fields_with_no_presence=True,
                    preserving_proto_field_name=True,
                    unquote_int64_if_possible=True,
                )
        (named := SchemaId("PROTOBUF")).from_bytes(stream := io.BytesIO(value))
        message_class = self._class_at(named.message_indexes or [0])
        self._deserializers[value[: stream.tell()]] = ProtobufDeserializer(message_class)
        return self(value)

    def _class_at(self, indexes: list[int]) -> Any:
        """The indexes lead from the file's messages through those nested in them."""
        file = self._load(_OWN_FILE)
        names, choices = [file.package], file.message_type
        for index in indexes:
            if not 0 <= index < len(choices):
                raise ValueError(f"that has no message number {index}")
            names.append(choices[index].name)
            choices = choices[index].nested_type
        return GetMessageClass(self._pool.FindMessageTypeByName(".".join(filter(None, names))))

    def _load(self, name: str) -> Any:
        """Add a file to the pool, after those that it imports."""
        if name not in self._files:
            if name in self._schemas:
                source = base64.b64decode(self._schemas[name].schema_str)
            else:  # Google's and Confluent's files are not registered, and come with the library
                source = descriptor_pool.Default().FindFileByName(name).serialized_pb
            file = FileDescriptorProto.FromString(source)
            file.name = name
            for imported in file.dependency:
                self._load(imported)
            self._pool.Add(file)
            self._files[name] = file
        return self._files[name]
