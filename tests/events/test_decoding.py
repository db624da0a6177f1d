import base64
import json
from types import SimpleNamespace

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.events.bad_messages import ANY_NETWORK, EDGES, PINGS
from tests.events.rows import events_of
from tidewalk.agents.space.events import FAULT, Events
from tidewalk.events import columns
from tidewalk.events.decode import Decoder
from tidewalk.events.decoded import Fault
from tidewalk.events.encode import MAX_VALUE_BYTES, rejections
from tidewalk.events.inputs import GRAPH_EVENTS, SPACE_EVENTS
from tidewalk.graph.changes import Op

PING = {"id": "a", "time": 5, "x": 1, "y": 2}


def decode(definitions, *messages, fields=None):
    values = [json.dumps(m).encode() if isinstance(m, dict | list) else m for m in messages]
    return Decoder(definitions, fields or {}, 10_000).decode(values)


def record(value):
    return SimpleNamespace(topic="in", partition=0, offset=7, value=value)


@pytest.mark.parametrize(
    ("definitions", "message", "words"),
    [(SPACE_EVENTS, *case) for case in ANY_NETWORK + PINGS]
    + [(GRAPH_EVENTS, *case) for case in ANY_NETWORK + EDGES]
    + [(GRAPH_EVENTS, b" " * 10_001, "too large: 10,001 bytes")],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_message_gets_a_reason_that_names_the_cause(definitions, message, words):
    decoded = decode(definitions, message)
    assert len(decoded) == 0
    assert [words in fault.reason for fault in decoded.faults] == [True]


def test_two_broken_messages_do_not_fuse_into_a_valid_one():
    decoded = decode(GRAPH_EVENTS, b'{"source": "a', b'", "target": "b"}')
    assert (len(decoded), len(decoded.faults)) == (0, 2)


@pytest.mark.parametrize(
    "time",
    [1700000000.5, 1700000000500, "2023-11-14T22:13:20.5Z", "2023-11-14 22:13:20.500",
     "2023-11-14T23:13:20.5+01:00"],
)  # fmt: skip
def test_every_spelling_of_a_time_is_the_same_instant(time):
    decoded = decode(SPACE_EVENTS, PING | {"time": time, "speed": "ignored"})
    assert Events.of(decoded).time.tolist() == [1700000000.5]


def test_edge_events_become_changes_in_order_with_ids_as_text():
    changes = columns.changes(
        decode(
            GRAPH_EVENTS,
            {"source": 7, "target": "007"},
            [{"op": "delete_node", "node": "7"}, {"op": "remove", "source": 1, "target": 2}],
            {"op": "increment", "source": 1, "target": 2, "weight": 3},
            {"op": None, "source": 1, "target": 2, "weight": None},
        )
    )
    assert changes.op.tolist() == [Op.ADD, Op.DELETE_NODE, Op.DELETE, Op.INCREMENT, Op.ADD]
    assert (list(changes.source[:2]), list(changes.target[:2])) == (["7", "7"], ["007", "7"])
    np.testing.assert_equal(changes.weight, [np.nan, np.nan, np.nan, 3, np.nan])


def test_an_array_keeps_its_good_events_and_is_rejected_once_for_its_bad_ones():
    message = json.dumps([PING, 3, PING, 3, {"watermark": 9}]).encode()
    decoded = decode(SPACE_EVENTS, message)
    decoded.refuse(1, "late")
    (rejected,) = rejections([record(message)], decoded.faults)
    assert len(decoded) == 3
    assert rejected["items"] == {"an event is a JSON object, not 3": [1, 3], "late": [2]}
    assert rejected["original"] == message.decode()


def test_fields_are_found_along_nested_paths_and_never_under_their_own_names():
    fields = {"id": "vehicle.id", "lon": "place.coordinates.0", "lat": "place.coordinates.1"}
    message = {"id": "entity", "time": 1, "place": {"coordinates": [-79.4, 43.7]}}
    decoded = decode(SPACE_EVENTS, message | {"vehicle": {"id": 8}}, message, fields=fields)
    assert events_of(decoded) == [{"id": "8", "time": 1, "lat": 43.7, "lon": -79.4}]
    assert decoded.faults == [Fault(1, None, "vehicle.id is missing")]


def test_a_rejection_has_the_original_bytes_and_always_fits_a_kafka_message():
    fault = [Fault(0, None, "bad")]
    (binary,) = rejections([record(b"\xff\x00")], fault)
    assert base64.b64decode(binary["original_base64"]) == b"\xff\x00"
    many = [Fault(0, item, f"reason {item}") for item in range(200_000)]
    for faults in (fault, many):
        (huge,) = rejections([record(b"\x01" * 2**20)], faults)
        assert huge["truncated"] and len(orjson.dumps(huge)) < MAX_VALUE_BYTES


NAMES = st.sampled_from(
    ["id", "time", "lat", "lon", "x", "y", "watermark", "op", "source", "target", "weight", "node"]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
SCALARS |= st.sampled_from(["add", "add_node", "2020-01-01T00:00:00", "0001-01-01", 10**400, 1, 2])
VALID = st.sampled_from(
    [PING, {"id": 1, "time": 2, "lat": 3, "lon": 4}, {"watermark": 1}, {"source": 1, "target": 2}]
)
EVENTS = st.builds(
    dict.__or__, VALID, st.dictionaries(NAMES, SCALARS | st.lists(SCALARS), max_size=2)
)
TEXTS = (EVENTS | st.lists(EVENTS | SCALARS, min_size=1)).map(lambda v: json.dumps(v).encode())
SPLICED = st.builds(
    lambda text, at, noise: text[:at] + noise + text[at + 1 :],
    TEXTS,
    st.integers(0, 60),
    st.binary(max_size=2),
)


@settings(max_examples=300)
@given(st.lists(TEXTS | SPLICED | st.binary(), max_size=6), st.booleans())
def test_fuzzed_messages_are_used_or_rejected_whatever_their_neighbours(messages, spatial):
    definitions = SPACE_EVENTS if spatial else GRAPH_EVENTS
    together = decode(definitions, *messages)
    alone = [decode(definitions, message) for message in messages]
    assert events_of(together) == [event for each in alone for event in events_of(each)]
    assert [f.reason for f in together.faults] == [f.reason for e in alone for f in e.faults]
    accounted = {*together.message, *(fault.message for fault in together.faults)}
    assert accounted == {index for index, each in enumerate(messages) if each.strip() != b"[]"}
    for rejected in rejections(list(map(record, messages)), together.faults):
        assert orjson.loads(orjson.dumps(rejected))["reason"]
    if spatial:
        events = Events.of(together)
        assert np.isfinite(events.time[events.kind != FAULT]).all()
    else:
        assert len(columns.changes(together).source) == len(together)
