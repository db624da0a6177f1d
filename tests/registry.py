"""The part of a Confluent schema registry's API that serializers and deserializers use."""

import io
import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient

BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


class Handler(BaseHTTPRequestHandler):
    """A schema's id is its place in the list, and so are its GUID and its version."""

    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer_with(self.server.register(given))

    def do_GET(self):
        name = unquote(urlsplit(self.path).path.rpartition("/")[2])
        self.answer_with(int(name) if name.isdigit() else uuid.UUID(name).int)

    def answer_with(self, number):
        if self.server.failing:
            status, body = 401, {"error_code": 401, "message": "Unauthorized"}
        elif 0 < number <= len(self.server.schemas):
            names = {"id": number, "guid": str(uuid.UUID(int=number)), "version": number}
            status, body = 200, self.server.schemas[number - 1] | names | {"subject": "any"}
        else:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Registry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.client = SchemaRegistryClient({"url": self.url})
        self.schemas, self.failing = [], False

    def register(self, entry):
        if entry not in self.schemas:
            self.schemas.append(entry)
        return self.schemas.index(entry) + 1

    def prefix(self, schema, **described):
        """Register a schema, and return the start of each message that has it."""
        return b"\0" + self.register({"schema": json.dumps(schema), **described}).to_bytes(4)

    def avro_writer(self, schema):
        prefix, parsed = self.prefix(schema), fastavro.parse_schema(schema)

        def write(record):
            fastavro.schemaless_writer(body := io.BytesIO(), parsed, record)
            return prefix + body.getvalue()

        return write


@contextmanager
def running_registry(tls=None):
    with Registry(tls) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
