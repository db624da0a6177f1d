import json
from datetime import UTC, datetime

from tests.faults.load import START

POSITION = [{"name": "latitude", "type": "double"}, {"name": "longitude", "type": "double"}]
SCHEMA = {
    "type": "record",
    "name": "Vehicle",
    "fields": [
        {"name": "plate", "type": ["null", "string"]},
        {"name": "line", "type": ["null", "int"]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "position", "type": {"type": "record", "name": "Position", "fields": POSITION}},
    ],
}
FIELDS = {"id": "plate", "time": "at", "lat": "position.latitude", "lon": "position.longitude"}


def test_json_and_avro_topics_are_read_under_their_own_field_names(site, registry):
    framed, registry.failing = registry.avro_writer(SCHEMA), True
    site.configure(schema_registry=f"http://user:hunter2@127.0.0.1:{registry.server_port}")
    topic = f"vehicles-{site.settings['kafka_group']}"
    options = {"fields": FIELDS, "same": ["line"], "where": "position.latitude > 40"}
    plain = site.space("json", input_topic=f"{topic}.json", **options)
    avro = site.space("avro", input_topic=f"{topic}.avro", format="avro", **options)
    vehicles = [
        {
            "plate": plate,
            "line": line,
            "at": datetime.fromtimestamp(START + second, UTC),
            "position": {"latitude": 43.7, "longitude": longitude},
        }
        for second in range(30)
        for plate, line, longitude in (("A 1", 7, -79.4), ("B 2", 7, -79.4001), ("C", 8, -79.4))
    ]
    worker = site.start()
    site.wait(lambda: f"{topic}.json does not exist" in (site.status(plain).get("reason") or ""))
    for name in (plain, avro):
        site.create_topic(site.input_topic(name))
    site.send(plain, [json.dumps(each, default=str).encode() for each in vehicles])
    good = framed(vehicles[0])
    unknown = b"\0\0\0\0\2" + good[5:]
    bad = [unknown, good[:-3], b'{"json": 1}', framed(vehicles[0] | {"plate": None})]
    site.send(avro, [*bad, *map(framed, vehicles)])

    # A registry that fails says nothing about the messages, so none may be rejected for it.
    site.wait(lambda: "registry answers with status 401" in worker.log)
    registry.failing = False
    for name in (plain, avro):
        site.wait_status(name, events=90)
    (contact,) = site.read(plain, "contacts")
    assert (contact["a"], contact["b"], contact["time"]) == ("A 1", "B 2", START)
    assert site.read(avro, "contacts") == [contact]
    reasons = [each["reason"].split(":")[0] for each in site.read(avro, "rejected")]
    assert reasons[:3] == [
        "the registry does not know this message's schema",
        "the message does not fit its schema",
        "the message has no schema id, at its start or in a header",
    ]
    assert reasons[3:] == ["plate should be a string or an integer, but is null"]
    assert "hunter2" not in worker.log

    site.admin.delete_topics([f"{topic}.json"])[f"{topic}.json"].result()
    site.wait_status(plain, phase="recovering")
    assert site.partitions(f"{topic}.json") == []
