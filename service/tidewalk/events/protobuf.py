"""Reads Protobuf messages whose classes are known only from a schema registry."""

import base64
import functools
import io
from collections.abc import Callable, Mapping
from typing import Any

from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

Convert = Callable[[Any], Any]

_OWN_FILE = "<schema>"
# JSON has these in another form than Python has.
_SPELLED = {FieldDescriptor.TYPE_BYTES, FieldDescriptor.TYPE_ENUM, FieldDescriptor.TYPE_FLOAT}
_by_the_library = functools.partial(
    MessageToDict,
    always_print_fields_with_no_presence=True,
    preserving_proto_field_name=True,
    unquote_int64_if_possible=True,
)


def dict_maker(descriptor: Any, within: tuple[Any, ...] = ()) -> Convert:
    """Return a function that turns such a message into Protobuf's JSON form, as Python values.

    The library's is slow, so the simplest messages are read directly: numbers, text and messages.
    """
    fields = descriptor.fields
    if (
        descriptor.file.package == "google.protobuf"
        or descriptor in within
        or any(field.is_repeated or field.type in _SPELLED for field in fields)
    ):
        return _by_the_library
    always = [field.name for field in fields if not field.has_presence]
    if_set = [
        (field.name, field.message_type and dict_maker(field.message_type, (*within, descriptor)))
        for field in fields
        if field.has_presence
    ]

    def as_dict(message: Any) -> dict[str, Any]:
        values = {name: getattr(message, name) for name in always}
        for name, convert in if_set:
            if message.HasField(name):
                value = getattr(message, name)
                values[name] = convert(value) if convert else value
        return values

    return as_dict


class ProtobufReader:
    """Turns the messages of one schema into dicts. `references` has the files that it imports."""

    def __init__(self, schema: Any, references: Mapping[str, Any]) -> None:
        self._schemas = {**references, _OWN_FILE: schema}
        self._pool = descriptor_pool.DescriptorPool()
        self._files: dict[str, Any] = {}
        self._readers: dict[bytes, tuple[Convert, Convert]] = {}  # by all that precedes a message

    def __call__(self, value: bytes) -> Any:
        for framing, (deserialize, as_dict) in self._readers.items():
            if value.startswith(framing):
                return as_dict(deserialize(value))
        (named := SchemaId("PROTOBUF")).from_bytes(stream := io.BytesIO(value))
        descriptor = self._descriptor_at(named.message_indexes or [0])
        deserializer = ProtobufDeserializer(GetMessageClass(descriptor))
        self._readers[value[: stream.tell()]] = deserializer, dict_maker(descriptor)
        return self(value)

    def _descriptor_at(self, indexes: list[int]) -> Any:
        """The indexes lead from the file's messages through those nested in them."""
        file = self._load(_OWN_FILE)
        names, choices = [file.package], file.message_type
        for index in indexes:
            if not 0 <= index < len(choices):
                raise ValueError(f"that has no message number {index}")
            names.append(choices[index].name)
            choices = choices[index].nested_type
        return self._pool.FindMessageTypeByName(".".join(filter(None, names)))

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
