"""Folders, archives, workbooks and documents give the rows of a plain table, within limits."""

import json
import uuid
import zipfile
from datetime import date, time
from pathlib import Path

import networkx as nx
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tidewalk.errors import InputError
from tidewalk.files.read import containers
from tidewalk.files.read.edges import Edges
from tidewalk.files.read.options import ReadOptions
from tidewalk.files.read.reader import Reader

PINGS = "id,time,x,y\n{},1,500,600\n"


def zipped(name, members):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return [Path(name)]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return [Path("book.xlsx")]


def test_a_folder_and_its_archive_give_their_tables_and_name_the_rest(read, save):
    members = {"a.csv": PINGS.format("a"), "june/b.csv": PINGS.format("b") + "b,x,1,1\n"}
    members |= {"notes.txt": "From the harbour", "._a.csv": "\0"}
    for name, content in members.items():
        save(content, f"days/{name}")
    for paths in ([Path("days")], zipped("days.zip", members)):
        result = read("pings", paths)
        assert result.rows == [("a", 1, 500, 600), ("b", 1, 500, 600)]
        assert f"files left out of {paths[0]}: 2 (._a.csv, notes.txt)" in result.said
        assert f"{paths[0]}/june/b.csv,3," in Path("rejects-under-test.csv").read_text()


def test_a_folder_may_hold_archives_but_an_archive_may_not(read):
    Path("days").mkdir()
    (inner,) = zipped("days/1.zip", {"a.csv": PINGS.format("a")})
    assert len(read("pings", [Path("days")]).rows) == 1
    with pytest.raises(InputError, match=r"all.zip/1.zip: is an archive"):
        read("pings", zipped("all.zip", {"1.zip": inner.read_bytes()}))


def test_gpx_names_its_own_encoding(read):
    point = '<trkpt lat="5" lon="6"><time>2024-06-03T12:00:00Z</time></trkpt>'
    text = f'<?xml version="1.0" encoding="latin1"?><gpx><trk><name>é</name>{point}</trk></gpx>'
    assert len(read("pings", text.encode("latin1"), "a.gpx").rows) == 1


def test_a_konect_download_has_no_usual_ending(read):
    members = {"x/README.x": "About it", "x/meta.x": "name: x", "x/out.x": "% sym\n1 2\n"}
    assert read("edges", zipped("x.zip", members)).rows == [("add", 1, 2, None)]


def test_no_input_in_a_folder_is_written_over(run, save):
    save("a,b,start,end\n1,2,0,5\n", "lists/contacts.csv")
    assert "folder of inputs" in run("sweep", "lists", "--out", "lists", fails=True)


def test_a_workbook_s_fullest_sheet_is_read_unless_another_is_named(read):
    header = ["ID", "Date", "Time", "X", "Y"]
    june = [["Elk"], [], header, ["007", date(1970, 1, 2), time(0, 1), 500.5, 600], [8, "?", None]]
    paths = workbook(Notes=[["From the collars"]], June=june, May=[["id", "t", "x", "y"], [1] * 4])
    result = read("pings", paths)
    assert result.rows == [("007", 86_460, 500.5, 600)]
    assert result.rejects == [(5, "time is blank")]
    assert "read the sheet June and left out Notes, May" in result.said
    assert read("pings", paths, sheet="May").rows == [(1, 1, 1, 1)]
    with pytest.raises(InputError, match="no sheet 'July', only Sheet, Notes"):
        read("pings", paths, sheet="July")


@pytest.mark.parametrize("name", ["graph.json", "graph.txt"])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_document_s_one_array_of_records_is_read(read, name, indent):
    links = [{"source": "a", "target": "b", "weight": 0.1}]
    for document in (links, {"nodes": [{"id": "a"}], "links": links}, links[0]):
        rows = read("edges", json.dumps(document, indent=indent), name).rows
        assert rows == [("add", "a", "b", 0.1)]


def test_a_feature_that_is_no_point_is_rejected(read):
    shapes = [[6, 5, 100], [[6, 5], [7, 5]]]
    features = [{"geometry": {"coordinates": c}, "properties": {"id": 1, "t": 2}} for c in shapes]
    result = read("pings", json.dumps({"features": features}), "a.geojson")
    assert (result.rows, [line for line, _ in result.rejects]) == ([(1, 2, 5, 6)], [2])


def test_gpx_tracks_are_compared_by_time_and_not_by_its_spelling(read):
    def ids(*second):
        point = '<trkpt lat="5" lon="6"><time>2024-06-03T{}</time></trkpt>'
        tracks = {"red": ("12:00:00Z", "12:30:00Z"), "blue": second}.items()
        text = "".join(
            f"<trk><name>{name}</name><trkseg>{''.join(map(point.format, times))}</trkseg></trk>"
            for name, times in tracks
        )
        return {row[0] for row in read("pings", f"<gpx>{text}</gpx>", "ride.gpx").rows}

    assert ids("14:10:00+02:00", "14:20:00+02:00") == {"red", "blue"}
    assert ids("12:10:00-02:00", "12:20:00-02:00") == {"ride"}


def test_parquet_uuids_and_partitions_are_read(read):
    name = uuid.UUID("f47ac10b-58cc-4372-a567-0e02b2c3d479")
    ids = pa.array([name.bytes], pa.uuid())
    Path("pings/time=7").mkdir(parents=True)
    pq.write_table(pa.table({"id": ids, "x": [500], "y": [600]}), "pings/time=7/part-0.parquet")
    assert read("pings", [Path("pings")]).rows == [(str(name), 7, 500, 600)]


@pytest.mark.parametrize("name", ["bomb.zip", "bomb.xlsx"])
def test_an_archive_that_unpacks_too_far_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(containers, "ANY_RATIO_BYTES", 1000)
    with pytest.raises(InputError, match="over 100 times its size"):
        read("pings", zipped(name, {"a.csv": "0" * 1_000_000}))


def test_a_workbook_or_document_that_is_too_large_is_refused(read, monkeypatch):
    monkeypatch.setattr(containers, "MAX_CELLS", 5)
    monkeypatch.setattr(containers, "MAX_DOCUMENT_CHARACTERS", 5)
    with pytest.raises(InputError, match="over 5 cells"):
        read("pings", workbook(Big=[[1, 2, 3]] * 2))
    for text, name in (('[{"id": 1}]', "a.json"), ("<gpx></gpx>", "a.gpx")):
        with pytest.raises(InputError, match="over 5 characters"):
            read("pings", text, name)


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("[" * 100_000, "a.json", "nested too deeply"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "a.jsonl", "nested too deeply"),
        ("<gpx>" + "<a>" * 100_000, "a.gpx", "not well-formed"),
        ('<!DOCTYPE gpx [<!ENTITY a "b">]><gpx>&a;</gpx>', "a.gpx", "declares entities"),
        ('{"a": [{}], "b": [{}]}', "a.json", r"several arrays of records \(a, b\)"),
    ],
    ids=range(5),
)
def test_a_document_that_is_too_deep_or_in_doubt_is_refused(read, text, name, message):
    with pytest.raises(InputError, match=message):
        read("pings", text, name)


@pytest.mark.parametrize("directed", [True, False])
def test_a_node_link_document_gives_its_direction_and_its_isolated_nodes(read, save, directed):
    graph = (nx.DiGraph if directed else nx.Graph)()
    graph.add_edge("a", "b", weight=2, time=1_700_000_000)
    graph.add_node("alone")
    path = save(json.dumps(nx.node_link_data(graph)), "graph.json")
    result = read("edges", [path])
    assert result.rows == [("add", "a", "b", 2), ("add_node", "alone", "alone", None)]
    assert not result.rejects
    edges = Edges([path], Reader(ReadOptions(), print), adapts=True)
    assert edges.options.directed == directed


@pytest.mark.parametrize(
    "text",
    [
        "0 1 1\n1 0 0\n1 0 0\n",
        "1,0.5,0.2\n0.5,1,0.7\n0.2,0.7,1\n",
        ",a,b,c\na,0,2,1\nb,3,0,0\nc,1,0,0\n",
    ],
)
def test_an_adjacency_matrix_does_not_pass_for_three_edges(read, text):
    with pytest.raises(InputError, match="adjacency matrix"):
        read("edges", text)
    assert len(read("edges", "1 2 3\n2 3 1\n3 1 2\n").rows) == 3
    assert len(read("edges", "0 1 1\n1 0 1\n1 1 1\n", fields="source,target,weight").rows) == 3
