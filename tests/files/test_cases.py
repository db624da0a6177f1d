"""Small files in layouts that people really have, each with its right value."""

from pathlib import Path

import polars as pl
import pytest

from tidewalk.errors import InputError

CASES = Path(__file__).parent / "cases"
SMALL = ("--dimensions", 4, "--walks-per-node", 1, "--out", "v.parquet")


@pytest.mark.parametrize(
    ("name", "flags", "seconds", "words"),
    [
        ("aisstream.jsonl", "", [120], "time = MetaData.time_utc"),
        ("row-number.csv", "", [30], "id = tracker"),
        ("movebank.csv", "", [], "1: visible marks it as not valid"),
        ("opensky.csv", "--radius 500", [], "time = lastposupdate, lat = lat, lon = lon; OpenSky"),
        ("lon360.csv", "", [3600], "no rows rejected"),
        ("noaa.csv.zst", "", [120], "no rows rejected"),
        ("pings.xlsx", "", [120], "no rows rejected"),
        ("array.json", "", [120], "no rows rejected"),
        ("points.geojson", "", [120], "; GeoJSON"),
        ("gtfs-flat.csv", "", [120], "lat = position_latitude"),
        ("owntracks.jsonl", "--fields id=tid", [180], "time = tst"),
        ("riders.gpx", "", [27], "2 of nodes"),
        ("geolife", "", [45], "no rows rejected"),
    ],
)
def test_a_file_of_pings(run, name, flags, seconds, words):
    said = run("contacts", CASES / name, "--radius", 50, *flags.split(), "--out", "out")
    contacts = pl.read_csv("out/contacts.csv", infer_schema=False)
    assert [float(end) - float(start) for *_, start, end in contacts.rows()] == seconds
    assert words in said


@pytest.mark.parametrize(
    ("pattern", "first"),
    [
        ("aisstream.jsonl", "111000001,111000002,1718000000.3755"),
        ("row-number.csv", "19,20,"),
        ("riders.gpx", "blue,red,"),
        ("geolife/*/Trajectory/*.plt", "001,002,"),
    ],
)
def test_who_met_and_when(run, pattern, first):
    run("contacts", *sorted(CASES.glob(pattern)), "--radius", 50, "--out", "out")
    assert Path("out/contacts.csv").read_text().splitlines()[1].startswith(first)


@pytest.mark.parametrize(
    ("name", "flags", "graph", "words"),
    [
        ("hashtags.csv", "", "6 nodes and 6 edges", "source = column 1"),
        ("konect-two-sided.tsv", "", "6 nodes and 5 edges", "two kinds, left, right"),
        ("konect-dynamic.tsv", "", "4 nodes and 3 edges", "KONECT, dynamic"),
        ("ratings.csv", "", "6 nodes and 5 edges", "two kinds, user, movie"),
        ("ratings.csv", "--kinds none", "3 nodes and 2 edges", "an id on both is one node"),
        ("neo4j-import.csv", "", "3 nodes and 2 edges", "source = :START_ID"),
        ("neo4j-export.csv", "", "3 nodes and 2 edges", "no value in the columns taken: 3"),
        ("networkx.edgelist", "", "4 nodes and 4 edges", "networkx"),
        ("jodie.csv", "--kinds user,item", "5 nodes and 4 edges", "JODIE"),
        ("jodie.csv", "", "5 nodes and 4 edges", "two kinds, user, item"),
    ],
)
def test_a_file_of_edges(run, name, flags, graph, words):
    said = run("embed", CASES / name, *SMALL, *flags.split())
    assert graph in said
    assert words in said
    assert "no rows rejected" in said


def test_networkx_weights_come_from_the_attributes(read):
    rows = read("edges", [CASES / "networkx.edgelist"]).rows
    assert [row[3] for row in rows] == [9.5, 0.25, 1, 4]
    mixed = "a b {} \nb c {'since': 3, 'weight': np.float64(2.5)}\nc d {'since': 4}\n"
    assert [row[3] for row in read("edges", mixed).rows] == [None, 2.5, None]


def test_xml_is_named_as_what_it_is(run):
    assert "is XML" in run("contacts", CASES / "fcd.xml", "--radius", 50, "--out", "o", fails=True)


@pytest.mark.parametrize(
    ("form", "size", "flags", "graph"),
    [
        ("general", "3 3", "", "3 nodes and 3 edges"),
        ("general", "3 3", "--no-directed", "3 nodes and 2 edges"),
        ("general", "3 3", "--set directed=false", "3 nodes and 2 edges"),
        ("symmetric", "3 3", "", "3 nodes and 2 edges"),
        ("skew-symmetric", "3 3", "", "3 nodes and 2 edges"),
        ("symmetric", "3 3", "--directed", "3 nodes and 4 edges"),
        ("general", "3 30", "", "5 nodes and 3 edges"),
    ],
)
def test_a_matrix_has_its_declared_symmetry_and_shape(run, save, form, size, flags, graph):
    text = f"%%MatrixMarket matrix coordinate pattern {form}\n% note\n{size} 3\n2 1\n3 2\n1 2\n"
    said = run("embed", save(text, "m.mtx"), *SMALL, *flags.split())
    assert graph in said
    assert ("edges are directed" in said) == ((form, size) == ("general", "3 3"))


@pytest.mark.parametrize(("mark", "edges"), [("asym", 3), ("sym", 2)])
def test_konect_s_mark_decides_the_direction(run, save, mark, edges):
    assert f"{edges} edges" in run("embed", save(f"% {mark} positive\n1 2\n2 1\n2 3\n"), *SMALL)


@pytest.mark.parametrize("mark", ["% sym positive\n", ""])
def test_a_comma_in_every_row_of_a_spaced_list_belongs_to_a_number(read, mark):
    expected = [("add", 1, 2, 0.5), ("add", 2, 3, 1.25)]
    assert read("edges", mark + "1 2 0,5\n2 3 1,25\n").rows == expected
    assert read("edges", mark + "2 3 1.25 1,200,000,009\n1 2 0.5 1,200,000,001\n").rows == expected


@pytest.mark.parametrize(
    "text", ["Our friends\n{}a b 2\nb c 3\n", "Saved,June 3\n{}a,b,2\nb,c,3\n"]
)
def test_a_title_of_two_cells_does_not_pass_for_an_edge_unremarked(read, text):
    assert "line 1 ('" in read("edges", text.format("")).said
    with pytest.raises(InputError, match=r"put '# ' before .*--fields source,target,weight if not"):
        read("edges", apart := text.format("\n"))
    assert read("edges", "# " + apart).rows == [("add", "a", "b", 2), ("add", "b", "c", 3)]
    assert len(read("edges", apart, fields="source,target,weight").rows) == 3


def test_neo4j_s_id_spaces_are_kinds(run, save):
    run("embed", save(":START_ID(Person),:END_ID(Film)\n1,1\n"), *SMALL)
    assert set(pl.read_parquet("v.parquet")["node"]) == {"Person:1", "Film:1"}


def test_a_source_s_mark_can_be_overruled(read):
    assert len(read("pings", [CASES / "movebank.csv"], fields="valid=").rows) == 10
