"""Each kind of export is read as it is."""

import bz2
import json
import lzma
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from tidewalk.errors import InputError

NOON = datetime(2024, 6, 3, 12, tzinfo=UTC).timestamp()

EXPORTS = {
    "marinecadastre": (
        "BaseDateTime,LON,LAT,MMSI,SOG,VesselName,ETA\n"
        "2024-06-03T12:00:00,-70.5,41.25,111000222,0.0,TERN,2024-06-04T01:00:00\n",
        (111000222, NOON, 41.25, -70.5),
    ),
    "danish ais": (
        "# Timestamp,Type of mobile,MMSI,Latitude,Longitude,Name,Destination\r\n"
        "03/06/2024 12:00:00,Class A,111000222,56.5,11.25,, \r\n",
        (111000222, NOON, 56.5, 11.25),
    ),
    "movebank": (
        "event-id,visible,timestamp,location-long,location-lat,tag-local-identifier,"
        "individual-local-identifier,study-name,utm-easting,utm-northing,study-local-timestamp\r\n"
        '5,true,2024-06-03 12:00:00.000,30.5,-20.25,"#4","Oak","Elk, GPS",3750.5,7285.5,'
        "2024-06-03 14:00:00.000\r\n",
        ("Oak", NOON, -20.25, 30.5),
    ),
    "gtfs-realtime": (
        "id,vehicle_id,timestamp,route_id,trip_id,latitude,longitude\n"
        "1,88,2024-06-03T07:00:00-05:00,4,139,30.25,-97.5\n",
        (88, NOON, 30.25, -97.5),
    ),
    "spatsoc": (
        "ID,X,Y,datetime,population\nA,715000.5,5505000.25,2024-06-03 12:00:00,1\n",
        ("A", NOON, 715000.5, 5505000.25),
    ),
    "collar with date and time apart": (
        "Collar ID;Date;Time;Latitude [°];Longitude [°]\n007;03.06.2024;12:00:00;60,5;10,25\n",
        ("007", NOON, 60.5, 10.25),
    ),
    "written by R with row names": (
        '"","id","time","x","y"\n"1","a",5,1000,2000\n',
        ("a", 5, 1000, 2000),
    ),
}

GPX = """<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1">
<metadata><time>2020-01-01T00:00:00Z</time></metadata>{}</gpx>"""
TRACK = """<trk><name>Morning</name><trkseg>
<trkpt lat="53.5" lon="9.75"><time>2024-06-03T12:00:00.000Z</time></trkpt>
<trkpt lat="53.6" lon="9.75"></trkpt>
<trkpt lat="53.7" lon="9.75"><time>2024-06-03T12:00:10.000Z</time></trkpt></trkseg></trk>"""


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_of_pings_needs_no_options(read, name):
    text, ping = EXPORTS[name]
    assert read("pings", text).rows == [ping]


def test_the_columns_taken_are_said(read):
    said = read("pings", EXPORTS["danish ais"][0]).said
    taken = "id = MMSI, time = Timestamp, lat = Latitude, lon = Longitude"
    assert said == f"data.csv: {taken}; Danish AIS; day first"


def test_frames_without_a_header_are_read_by_position_and_rate(read):
    text = "0.0\t1.0\t9.05\t6.5\n10.0\t1.0\t9.55\t6.5\n"
    result = read("pings", text, "walk.txt", fields="frame,id,x,y", frame_rate=25)
    assert result.rows == [(1, 0, 9.05, 6.5), (1, 0.4, 9.55, 6.5)]


def test_gpx_files_are_one_object_each(read, save):
    paths = [save(GPX.format(TRACK), name) for name in ("gull.gpx", "tern.GPX.gz")]
    result = read("pings", paths)
    assert [row[:2] for row in result.rows] == [
        ("gull", NOON),
        ("tern", NOON),
        ("gull", NOON + 10),
        ("tern", NOON + 10),
    ]
    assert result.rejects == [(2, "time is blank")] * 2


def test_gpx_files_of_one_name_in_two_folders_stay_apart(read, save):
    paths = [save(GPX.format(TRACK), f"{boat}/track.gpx") for boat in "ab"]
    assert {row[0] for row in read("pings", paths).rows} == {"a/track.gpx", "b/track.gpx"}


def test_simultaneous_tracks_in_one_gpx_file_are_refused(read):
    with pytest.raises(InputError, match="overlap in time"):
        read("pings", GPX.format(TRACK * 2), "race.gpx")


def test_a_file_without_ids_can_be_named_after_itself(read):
    result = read("pings", "time,x,y\n1,500,600\n", "elk.csv", id_from_name=True)
    assert result.rows == [("elk", 1, 500, 600)]


def test_nested_json_lines_are_read_and_broken_lines_rejected(read):
    position = {"latitude": 30.25, "longitude": -97.5}
    vehicle = {"vehicle": {"id": "007"}, "timestamp": str(int(NOON)), "position": position}
    line = json.dumps({"id": "entity-1", "vehicle": vehicle})
    result = read("pings", f'{line}\n\n{{"id": \n[1]\n', "feed.jsonl")
    assert result.rows == [("007", NOON, 30.25, -97.5)]
    reason = "not a JSON event, or one without any of the fields"
    assert result.rejects == [(3, reason), (4, reason)]


def test_a_json_object_is_no_id(read):
    result = read("edges", '{"from": "[bot]", "to": 2}\n{"from": {"x": 1}, "to": 2}', "e.jsonl")
    assert (len(result.rows), [line for line, _ in result.rejects]) == (1, [2])


def test_a_json_key_that_first_appears_far_down_counts(read):
    text = '{"source": 1, "target": 2}\n' * 5000
    text += '{"op": "remove", "source": 1, "target": 2}\n{"op": "add_node", "node": "n"}\n'
    assert read("edges", text, "edges.ndjson").rows[-2:] == [
        ("delete", "1", "2", None),
        ("add_node", "n", "n", None),
    ]


@pytest.mark.parametrize("time", [datetime(2024, 6, 3, 12), int(NOON * 1e9), "2024-06-03 12:00"])
def test_parquet_is_read_with_its_types(read, time):
    columns = {"ID": [7.0, None], "time": [time] * 2, "at": [{"lat": 1.5, "lon": 2.5}] * 2}
    pl.DataFrame(columns).write_parquet("p[1].parquet")
    result = read("pings", [Path("p[1].parquet")])
    assert result.rows == [(7, NOON, 1.5, 2.5)]
    assert result.rejects == [(2, "id is blank")]


def test_files_of_different_formats_merge_in_time_order(read, save):
    paths = [
        save("id,time,x,y\n7,3,500,0\n7,1,500,0\n", "a.csv.gz"),
        save(bz2.compress(b"y\tx\tt\tid\n0\t600\t2\tbus\n"), "b.tsv.bz2"),
        save(lzma.compress(b'{"id":7,"time":4,"x":500,"y":0}'), "c.jsonl.xz"),
        save("id,time,x,y\n", "quiet-day.csv"),
    ]
    assert [row[:2] for row in read("pings", paths).rows] == [
        ("7", 1),
        ("bus", 2),
        ("7", 3),
        ("7", 4),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "source,target\n1,2\n2,3\n",
        "DST,SRC\n2,1\n3,2\n",
        "From;To\n1;2\n2;3\n",
        "user,item\n1,2\n2,3\n",
        "1,2\n2,3\n",
        "# Links from A to B\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n",
        "% sym unweighted\n 1   2\n# a remark\n2\t3  # another\n",
        "1 2 {}\n2 3 {}\n",
        "1 2\t\n2 3\t\n",
    ],
)
def test_edge_lists_in_their_usual_forms_agree(read, text):
    result = read("edges", text, "edges.txt")
    assert result.rows == [("add", 1, 2, None), ("add", 2, 3, None)]
    assert not result.rejects


def test_a_first_edge_that_looks_like_a_header_is_kept(read):
    assert len(read("edges", "a,b\nb,c\nc,a\n").rows) == 3


def test_an_unnamed_third_column_is_a_weight_or_an_epoch_time(read):
    assert read("edges", "1 2 0.5\n").rows == [("add", 1, 2, 0.5)]
    timed = read("edges", "1 2 1700000009\n3 4 1700000001\n")
    assert timed.rows == [("add", 3, 4, None), ("add", 1, 2, None)]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [("", [(3, 6), (1, 5)]), ("weight=", [(3, None), (1, None)]), ("time=", [(1, 5), (3, 6)])],
)
@pytest.mark.parametrize("time", ["170000000{}", "2024-06-0{}T12:00:00Z"])
def test_leaving_out_one_unnamed_column_keeps_the_other(read, time, fields, expected):
    text = f"1 2 5 {time.format(9)}\n3 4 6 {time.format(1)}\n"
    assert [row[1::2] for row in read("edges", text, fields=fields).rows] == expected


def test_a_later_edge_between_letters_is_no_header(read):
    assert len(read("edges", "c,d\nd,e\na,b\ne,c\n").rows) == 4


def test_changes_come_in_time_order_and_ties_in_file_order(read):
    text = "source,target,time,op\n1,2,5,Remove\n1,2,5,add\n1,2,0,add\n9,,6,delete_node\n1,2,7,x\n"
    result = read("edges", text)
    assert [row[:3] for row in result.rows] == [
        ("add", 1, 2),
        ("delete", 1, 2),
        ("add", 1, 2),
        ("delete_node", 9, 9),
    ]
    assert [line for line, _ in result.rejects] == [6]


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ("positive", [("add", 1, 2, 4)]),
        ("absolute", [("add", 1, 2, 4), ("add", 2, 3, 1)]),
        ("ignore", [("add", 1, 2, None), ("add", 2, 3, None)]),
        ("count", [("increment", 1, 2, 4)]),
    ],
)
def test_each_choice_about_weights_is_followed(read, weights, expected):
    assert read("edges", "source,target,weight\n1,2,4\n2,3,-1\n", weights=weights).rows == expected


def test_badge_slots_become_intervals(read):
    text = "140\t11\t12\tMED\tADM\n160\t11\t13\tMED\tMED\n"
    assert read("contacts", text, "ward.dat.gz", slot=20).rows == [
        (11, 12, 120, 140),
        (11, 13, 140, 160),
    ]


def test_fractional_slots_touch_exactly(read):
    rows = read("contacts", "".join(f"{t / 10} 1 2\n" for t in range(1, 50)), slot=0.1).rows
    assert [row[2] for row in rows[1:]] == [row[3] for row in rows[:-1]]


@pytest.mark.parametrize(
    "fields",
    ["id=who,time=When,x=e,y=n", "id=2,time=1,x=4,y=5", "time,id,_,x,y", "time,id,x=e,y=5"],
)
def test_fields_name_columns_by_name_position_or_order(read, fields):
    text = "when,who,lat,e,n\n5,7,1,500,600\n"
    assert read("pings", text, fields=fields).rows == [(7, 5, 500, 600)]


def test_an_empty_field_leaves_a_column_out(read):
    assert read("edges", "from,to,action\n1,2,like\n", fields="op=").rows == [("add", 1, 2, None)]


def test_a_matrix_market_file_s_size_is_no_edge(read):
    text = "%%MatrixMarket matrix coordinate pattern general\n% note\n9 8 2\n2 1\n3 2\n"
    assert read("edges", text, "graph.mtx").rows == [("add", 2, 1, None), ("add", 3, 2, None)]


def test_contacts_times_of_day_are_joined_to_their_date(read):
    result = read("contacts", "date,a,b,start,end\n2024-06-30,1,2,12:00,12:05\n")
    assert result.rows == [(1, 2, 1719748800, 1719749100)]


def test_parquet_durations_and_categories_are_read(read):
    rows = pl.DataFrame({"id": ["a"], "time": [1200], "x": ["500"], "y": [7]})
    rows.cast({"time": pl.Duration("ms"), "x": pl.Categorical}).write_parquet("pings.parquet")
    assert read("pings", [Path("pings.parquet")]).rows == [("a", 1.2, 500, 7)]


def test_a_comma_may_follow_the_date(read):
    assert read("pings", 'id,time,x,y\n1,"6/30/2024, 12:00:00 PM",500,7\n').rows[0][1] == 1719748800


def test_embed_counts_the_edges_from_a_node_to_itself(run, save):
    path = save("source,target\n1,1\n1,b\n2,2\n")
    assert "do not follow: 2\n" in run("embed", path, "--out", "vectors.txt", "--dimensions", 4)


def test_edges_need_no_frame_rate_to_be_put_in_order(read):
    rows = read("edges", "1 2 9\n3 4 8\n", fields="source,target,frame").rows
    assert [row[1] for row in rows] == [3, 1]
