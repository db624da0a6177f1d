"""The columns that a space's rules name, as the reader of pings carries them."""

import polars as pl
import pytest

from tidewalk.errors import InputError
from tidewalk.files.read import external_sort
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.pings import Pings
from tidewalk.files.read.reader import Reader


def values(path, *names, fields=""):
    pings = Pings([path], Reader(ReadOptions(fields=(fields,)), print), names)
    return pl.concat(pl.DataFrame(pings.attributes(batch)) for batch in pings).rows()


@pytest.mark.parametrize(
    ("content", "name", "fields", "expected"),
    [
        ("id,time,x,y,Route ID\na,1,0,0,007\na,2,0,0,", "route_id", "", ["007", None]),
        ("id,time,x,y,r\na,1,0,0, NA\na,2,0,0,EU", "region", "region=r", ["NA", "EU"]),
        ("id,time,x,y,herd\na,1,0,0,NA\na,2,0,0,3", "herd", "", [None, "3"]),
        ("id;time;x;y;sog\na;1;0;0;1,5\na;2;0;0;02", "sog", "", ["1.5", "02"]),
        ("id;time;x;y;m\na;1;0;0;1 234,5\na;2;0;0;−2", "m", "", ["1234.5", "-2"]),
        ("a 1 0 0 up\na 2 0 0 down", "way", "id,time,x,y,way", ["up", "down"]),
        ("id,time,x,y,origin\na,2,0,0,A\na,1,0,0,B", "origin", "", ["B", "A"]),
        ("MMSI,time,x,y\n7,1,0,0\n8,2,0,0", "id", "", ["7", "8"]),
        ("MMSI,time,x,y\n7,1,0,0\n8,2,0,0", "MMSI", "", ["7", "8"]),
    ],
)
def test_an_attribute_of_a_table(save, content, name, fields, expected):
    assert values(save(content), name, fields=fields) == [(each,) for each in expected]


def test_nested_attributes_of_json_and_parquet(save, tmp_path):
    trips = [{"route": "007", "speed": 1.5}, {"route": None, "speed": float("nan")}]
    frame = pl.DataFrame({"id": "a", "time": [1, 2], "x": 0, "y": 0, "trip": trips})
    frame.write_parquet(tmp_path / "pings.parquet")
    for path in (save(frame.write_ndjson(), "pings.jsonl"), tmp_path / "pings.parquet"):
        assert values(path, "trip.route", "speed") == [("007", "1.5"), (None, None)]


def test_a_whole_number_of_json_or_parquet_is_spelt_as_on_a_topic(save, tmp_path):
    frame = pl.DataFrame({"id": "a", "time": [1, 2], "x": 0, "y": 0, "n": [70.0, 0.5], "s": "7.0"})
    frame.write_parquet(tmp_path / "pings.parquet")
    for path in (save(frame.write_ndjson(), "pings.jsonl"), tmp_path / "pings.parquet"):
        assert values(path, "n", "s") == [("70", "7.0"), ("0.5", "7.0")]


def test_attributes_stay_with_their_pings_through_the_sort_on_disk(save, monkeypatch):
    for name, size in {"RUN_ROWS": 10, "PAGE_ROWS": 7, "BATCH_ROWS": 9}.items():
        monkeypatch.setattr(external_sort, name, size)
    lines = (f"a,{n * 37 % 100},0,0,{n * 37 % 100:03}" for n in range(100))
    path = save("\n".join(["id,time,x,y,tag", *lines]))
    assert values(path, "tag") == [(f"{n:03}",) for n in range(100)]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("flor", "column 'flor', which an option names; the columns are id, time, x, y, a.k, b.k"),
        ("k", "k may be any of a.k, b.k; choose with --fields k=a.k or"),
    ],
)
def test_an_attribute_that_is_missing_or_in_doubt_is_refused(save, name, cause):
    with pytest.raises(InputError, match=cause):
        values(save("id,time,x,y,a.k,b.k\na,1,0,0,1,2"), name)
