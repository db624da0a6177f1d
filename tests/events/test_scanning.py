"""The kernels that read and write JSON, against pydantic and polars alone."""

import json
import struct
from decimal import Decimal
from random import Random

import numpy as np
import pytest

from tests.events.rows import events_of
from tidewalk.core.byte_strings import ByteStrings
from tidewalk.core.coded import Coded, IdLists
from tidewalk.events import decode, kinds, tokens
from tidewalk.events.dates import usual_dates
from tidewalk.events.decode import Decoder
from tidewalk.events.encode import json_lines, table_messages
from tidewalk.events.inputs import SPACE_EVENTS, TIMED_GRAPH_EVENTS
from tidewalk.events.json_rows import JsonColumn, json_rows
from tidewalk.events.outputs import ContactEvent
from tidewalk.events.scanning import Scanner
from tidewalk.space.tables import COLUMNS, DETAILED, Table

NESTED = {"id": "v.id", "lon": "at.0", "lat": "at.1", "route": "v.route"}
FORMS = {
    "pings": (
        (SPACE_EVENTS, {}, ("speed", "v.kind")),
        '{"id":"car-7","time":1700000000.25,"lat":43.7,"lon":-79.4,"speed":3,"v":{"kind":"a"}}',
        '{"id": 8, "time": "2023-11-14T22:13:20.5Z", "x": 1e3, "y": -3, "v.kind": true}',
        '{"watermark":17,"flush":true,"notes":[[],{},{"id":["é\\n\\u00e9",null]}]}',
    ),
    "nested": (
        (SPACE_EVENTS, NESTED, ("route",)),
        '{"at":[-79.4,43.7,0],"time":5,"v":{"route":7,"id":"b"},"id":1}',
        '{"at":{"0":1,"1":2},"time":5,"v":{"id":"b"},"x":1,"y":2}',
    ),
    "edges": (
        (TIMED_GRAPH_EVENTS, {}, ()),
        '{"source":1,"target":"b","weight":2.5,"op":"increment","time":1700000000000}',
        '{"source":"a","target":7.0,"__deleted":"true","payload":{"__deleted":false}}',
        '{"op":"add_node","node":"c"}',
        '{"watermark":"17"}',
    ),
    "contacts": (
        ((ContactEvent,), {}, ()),
        '{"op":"end","a":"1","b":"2","time":3.5,"start":1,"ended_by":"rule"}',
    ),
}
PIECES = [
    *(bytes([byte]) for byte in b'{}[],:"\\ \t\n\x00\x0b\x7f-+.eE0019u'),
    *b'null true false NaN Infinity -0 -0.0 1e99 1e999 1E-30 91 00 [] {} "" 0.1e1'.split(),
    *rb'\ud83d\ude00 \ud83d \u0069 \u00 \x \" "id":2, "lat":null, "op":null, ,"time":6'.split(),
    *(b"\xc3\xa9", b"\xf0\x9f\x98\x80", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xff"),
    *(b"\xe2\x82", b"\xe0\x80\x80", b"9" * 20, b"9" * 45, b"a" * 260, b"[" * 40 + b"]" * 40),
]


def mutated(random, samples):
    text = random.choice(samples)
    if random.random() < 0.3:
        text = b"[" + b" , ".join(random.choices(samples, k=random.randrange(4))) + b"]"
    for _ in range(random.choice([0, 1, 1, 1, 2, 3])):
        at = random.randrange(len(text) + 1)
        end = at + random.choice([0, 0, 1, 1, 4])
        if random.random() < 0.4 and (at := text.find(b":", at) + 1):  # a whole value
            end = next((n for n in range(at, len(text)) if text[n] in b",}"), at)
        text = text[:at] + random.choice([b"", *PIECES]) + text[end:]
    cut = random.randrange(len(text) + 1)
    return [text[:cut], text[cut:]] if random.random() < 0.05 else [text]


def outcome(decoded):
    origins = (each.tolist() for each in (decoded.kind, decoded.message, decoded.item))
    return list(map(repr, zip(*origins, events_of(decoded), strict=True))), decoded.faults


@pytest.mark.parametrize("form", FORMS)
def test_the_scanner_changes_nothing_of_what_pydantic_makes_of_damaged_messages(form, monkeypatch):
    (definitions, fields, attributes), *samples = FORMS[form]
    quick, plain = (Decoder(definitions, fields, 10_000, attributes=attributes) for _ in range(2))
    plain._read_columns = lambda texts: ([], np.zeros(len(texts), bool))
    random, samples = Random(form), [each.encode() for each in samples]
    for count in [1, 2, 3] * 30 + [5000]:
        messages = [text for _ in range(count) for text in mutated(random, samples)]
        assert outcome(quick.decode(messages)) == outcome(plain.decode(messages))
    monkeypatch.setattr(decode, "validated", None)  # usual messages do without it
    assert len(quick.decode([*samples, b"[%b]" % b",".join(samples)])) == 2 * len(samples)


def test_numbers_are_rounded_as_python_rounds_them():
    random, texts = Random(0), []
    for _ in range(10_000):
        number = random.uniform(-1, 1) * 10 ** random.randrange(-3, 19)
        halfway = (Decimal(number) + Decimal(np.nextafter(number, np.inf))) / 2
        (anything,) = struct.unpack("d", random.randbytes(7) + bytes([random.randrange(58, 70)]))
        texts += [repr(number), f"{number:.7f}", f"{halfway:.19g}", f"{halfway:.17e}"]
        texts += [repr(anything), str(random.randrange(10 ** random.randrange(1, 21)))]
    cells, _ = Scanner([("x",)]).scan(ByteStrings.of([b'{"x":%b}' % t.encode() for t in texts]))
    found, expected = cells.numbers[1], np.array(list(map(float, texts)))
    assert ((found == expected) | np.isnan(found)).all()
    assert np.isnan(found[::6]).mean() < 0.15


def test_dates_are_read_as_pydantic_reads_them(monkeypatch):
    random, times = Random(0), []
    for _ in range(6000):
        year = random.choice([1969, 1970, 2000, 2023, 2024, 2100, 2199, 2200])
        parts = [random.randrange(limit) for limit in (14, 33, 25, 61, 61, 25, 61)]
        text = "{}-{:02}-{:02}T{:02}:{:02}:{:02}".format(year, *parts)
        text += f".{random.randrange(10**9):09}"[: random.randrange(10)]
        text += random.choice(
            ["", "Z", *(sign + "{:02}:{:02}".format(*parts[5:]) for sign in "+-")]
        )
        at = random.randrange(3 * len(text))
        times.append(text[:at] + random.choice(["", *"0-:.TZ+ "]) * (at < 40) + text[at + 1 :])
    messages = [json.dumps({"source": 1, "target": 2, "time": time}).encode() for time in times]
    quick = outcome(Decoder(TIMED_GRAPH_EVENTS, {}, 1000).decode(messages))
    read = []
    monkeypatch.setattr(kinds, "usual_dates", lambda each: read.append(usual_dates(each)) or np.nan)
    assert quick == outcome(Decoder(TIMED_GRAPH_EVENTS, {}, 1000).decode(messages))
    assert np.isfinite(read[0]).sum() > 1000


def test_ids_stay_right_when_there_are_more_than_the_cache_holds(monkeypatch):
    monkeypatch.setattr(tokens, "_MOST_TOKENS", 2048)
    random, decoder = Random(0), Decoder(TIMED_GRAPH_EVENTS, {}, 10**6)
    for length in (1, 256, 1):
        ids = [str(random.randrange(5000)).rjust(length, "x") for _ in range(6000)]
        events = [{"source": name, "target": 1} for name in [*ids, "y" * 100_000]]
        decoded = decoder.decode([json.dumps(event).encode() for event in events])
        assert (decoded.objects("source").tolist(), len(decoded.faults)) == (ids, 1)


@pytest.mark.parametrize(
    ("name", "key"),
    [("contact_events", "ab"), ("component_events", ["component"]), ("centrality", ["node"])],
)
@pytest.mark.parametrize("letters", ['a,]["\\n\n\x01é😀 ', 'a,["\\', 'a]["\\'])
def test_a_tables_messages_are_what_polars_writes_of_it(name, key, letters):
    random, columns = Random(name), DETAILED.get(name, COLUMNS[name])

    def text():
        return "".join(random.choices(letters, k=random.randrange(1, 6)))

    def cell(column):
        if column.optional and (column.name == "x" or random.random() < 0.4):
            return {"integer": 0, "text": None}.get(column.kind, np.nan)
        if column.kind in ("time", "float"):
            return random.uniform(-1, 1) * 10.0 ** random.randrange(-20, 20)
        if column.kind == "ids":
            return [text() for _ in range(random.randrange(1, 4))]
        return random.randrange(3) * 10 if column.kind == "integer" else text()

    dtypes = {"time": float, "float": float, "integer": int}
    cells = [([cell(each) for _ in range(300)], dtypes.get(each.kind, object)) for each in columns]
    table = Table(name, *(np.fromiter(*each) for each in cells), columns=columns)
    messages, rows = table_messages("", table, key), map(json.loads, json_lines(table.to_polars()))
    for found_key, value, row in zip(messages.keys, messages.values, rows, strict=True):
        assert list(json.loads(value).items()) == list(row.items())
        if len(key) > 1:
            assert json.loads(found_key) == [row[part] for part in key]
        else:
            assert found_key.decode() == str(row[key[0]])


@pytest.mark.parametrize("letters", ['a,]["\\\n\x01é😀 ', 'a,["\\', "ab", None])
@pytest.mark.parametrize("count", [1, 200])
def test_coded_ids_and_lists_of_them_are_written_as_pythons_own_are(letters, count):
    random = Random(count)
    ids = [
        "".join(random.choices(letters, k=random.randrange(60))) if letters else index - 5
        for index in range(count)
    ]
    codes = [random.randrange(count) for _ in range(500)]
    spans = [sorted(random.sample(range(501), 2)) for _ in range(count)] + [[499, 500]]
    starts, stops = np.array(spans).T.copy()
    names, flat = np.array(ids, object if letters else int), [ids[code] for code in codes]
    for column, expected in [
        (Coded(names, np.array(codes)), flat),
        (IdLists(names, np.array(codes), starts, stops), [flat[slice(*span)] for span in spans]),
    ]:
        assert column.as_array().tolist() == expected
        for rows in (slice(None), slice(1, 8)):
            written = json_rows([(b"", JsonColumn.of(column[rows]))], b"", len(column[rows]))
            assert list(map(json.loads, written)) == expected[rows]
