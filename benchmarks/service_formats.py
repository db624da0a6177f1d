"""Each way into the service, at a small size and at ten times that, with default settings.

uv run --group benchmarks python benchmarks/service_formats.py [PART ...] [--record]
"""

import itertools
import resource
import time

import orjson
import polars as pl
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

import service_rig as rig
from harness import record, run
from payments import payment_stream
from tests.feeds import bus, feed
from tests.registry import BY_TOPIC, running_registry

SMALL, LARGE = 50_000, 500_000
TYPES = {"id": "string", "time": "double", "lat": "double", "lon": "double"}
NESTED = {"id": "vehicle.id", "lon": "place.coordinates.0", "lat": "place.coordinates.1"}


def nested(frame):
    place = pl.struct(type=pl.lit("Point"), coordinates=pl.concat_list("lon", "lat"))
    return rig.lines(frame.select("time", vehicle=pl.struct("id"), place=place))


def iso_times(frame):
    """No two pings have the same time."""
    micros = pl.col("time").cast(pl.Int64) * 10**6 + pl.row_index()
    return rig.lines(frame.with_columns(time=pl.from_epoch(micros, "us").dt.strftime("%FT%T%.6fZ")))


def arrays(frame):
    return [rows.write_json().encode() for rows in frame.iter_slices(100)]


def gtfs(frame):
    rows = frame.with_columns(pl.col("time").cast(pl.Int64)).iter_slices(1000)
    return [feed(part["time"][0], *itertools.starmap(bus, part.iter_rows())) for part in rows]


def avro_writer(registry):
    fields = [{"name": name, "type": kind} for name, kind in TYPES.items()]
    write = registry.avro_writer({"type": "record", "name": "Ping", "fields": fields})
    return lambda frame: list(map(write, frame.to_dicts()))


def json_schema_writer(registry):
    prefix = registry.prefix({"type": "object"}, schemaType="JSON")
    return lambda frame: [prefix + line for line in rig.lines(frame)]


def protobuf_writer(registry):
    fields = [
        {"name": name, "number": number, "type": f"TYPE_{kind.upper()}"}
        for number, (name, kind) in enumerate(TYPES.items(), 1)
    ]
    types, pool = [{"name": "Ping", "field": fields}], descriptor_pool.Default()
    pool.Add(
        descriptor_pb2.FileDescriptorProto(name="p.proto", syntax="proto3", message_type=types)
    )
    ping = message_factory.GetMessageClass(pool.FindMessageTypeByName("Ping"))
    serialize = ProtobufSerializer(ping, registry.client, BY_TOPIC)
    prefix = serialize(ping(), SerializationContext("pings", MessageField.VALUE))
    return lambda frame: [prefix + ping(**row).SerializeToString() for row in frame.to_dicts()]


def change_events(frame):
    """Inserts as PostgreSQL's connector writes them, without the schema wrapper."""
    source = {"version": "3.0.0.Final", "connector": "postgresql", "name": "bank", "db": "bank"}
    source |= {"snapshot": "false", "schema": "public", "table": "payments", "xmin": None}
    return [
        orjson.dumps(
            {
                "before": None,
                "after": {"id": key} | row,
                "op": "c",
                "ts_ms": key,
                "transaction": None,
            }
            | {"source": source | {"ts_ms": key, "txId": key, "lsn": 8 * key}}
        )
        for key, row in enumerate(frame.drop("time").to_dicts(), 1_700_000_000_000)
    ]


def rates(what, table, options, encode, frames, registry=None, **producer):
    """One worker takes a small backlog, and then a large one."""
    row, frames = {"input": what}, iter(frames)
    with rig.default_site(*SERVERS) as site:
        site.configure(**{"schema_registry": registry.url} if registry else {})
        name = site.space(**options) if table == "spaces" else site.declare(table, "graph", options)
        workers = [site.start()]
        for count in (SMALL, LARGE):
            part = itertools.islice(frames, count // rig.CARS)
            messages = [message for frame in part for message in encode(frame)]
            loads, counts = {name: messages}, {name: len(messages)}
            _, (cpu,), _ = rig.drain(site, workers, loads, counts, **producer)
            row[f"{count:,} events"] = f"{count / cpu:,.0f}"
    print(row, flush=True)
    return row


def pings():
    frames = list(rig.car_frames((SMALL + LARGE) // rig.CARS))

    def row(what, encode, options=None, **others):
        return rates(what, "spaces", options or {}, encode, frames, **others)

    rows = [
        row("JSON, one event a message", rig.lines),
        row("the same, compressed with zstd", rig.lines, **{"compression.type": "zstd"}),
        row("the same, in batches of 100", rig.lines, **{"batch.num.messages": 100}),
        row("arrays of 100", arrays),
        row("`fields` with dotted paths", nested, {"fields": NESTED}),
        row("times in ISO 8601", iso_times),
        row("GTFS Realtime, 1,000 vehicles a feed", gtfs, {"format": "gtfs-realtime"}),
    ]
    with running_registry() as registry:
        for what, format, writer in (
            ("Avro", "avro", avro_writer),
            ("JSON Schema", "json-schema", json_schema_writer),
            ("Protobuf", "protobuf", protobuf_writer),
        ):
            rows.append(row(what, writer(registry), {"format": format}, registry=registry))
    record("service-ping-formats", rows)


def edges():
    frames, options = list(payment_stream().iter_slices(rig.CARS)), {"default_op": "increment"}
    rows = [
        rates("JSON, one event a message", "graphs", options, rig.lines, frames),
        rates("Debezium", "graphs", options | {"format": "debezium"}, change_events, frames),
    ]
    record("service-edge-formats", rows)


def replay():
    rows = []
    for count in (SMALL, LARGE):
        with rig.default_site(*SERVERS) as site:
            name, file = site.space(), site.folder / "pings.csv"
            pl.concat(rig.car_frames(count // rig.CARS)).write_csv(file)
            wall, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            site.run("replay", file, "--to", name)
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
            wall = time.perf_counter() - wall
        rows.append({"pings": f"{count:,}", "seconds": f"{wall:.1f}", "CPU seconds": f"{cpu:.1f}"})
    record("service-replay", rows)


if __name__ == "__main__":
    with rig.servers() as SERVERS:
        run(pings, edges, replay)
