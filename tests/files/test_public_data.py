"""The public data sets work as they are."""

import polars as pl
import pytest

from tidewalk.errors import InputError


@pytest.mark.parametrize(
    ("pattern", "flags", "expected"),
    [
        ("NYHarbor*", "--radius 200 --max-gap 600", "8,689 pings gave 585 contacts of 753,093 s"),
        ("aisdk*", "--radius 200", "10 rows rejected"),
        ("austin*", "--radius 100", "12,354 pings"),
        ("movebank*", "--radius 500", "6 of nodes"),
        ("spatsoc*", "--radius 50", "14,297 pings"),
        ("students*", "--radius 1.5 --fields frame,id,x,y --frame-rate 25", "434 of nodes"),
        ("regatta/*", "--radius 50", "3 of nodes"),
        ("regatta", "--radius 50", "3 of nodes"),
    ],
)
def test_each_track_file_gives_its_tables(run, data_folder, pattern, flags, expected):
    files = sorted(data_folder.glob(f"tracks/{pattern}"))
    assert expected in run("contacts", *files, *flags.split(), "--out", "out")


def test_the_hospital_ward_gives_its_papers_contacts(run, data_folder):
    ward = data_folder / "contacts/hospital-ward.dat.gz"
    assert "14,037 contacts" in run("sweep", ward, "--slot", 20, "--out", "out")
    assert pl.read_csv("out/nodes.csv").sum().row(0)[2:] == (1_296_960, 156_240, 1_721_440)


def test_tracing_on_the_ward_shows_all_who_met_the_source(run, data_folder):
    ward = data_folder / "contacts/hospital-ward.dat.gz"
    assert "53 of them met it" in run("trace", ward, "--slot", 20, "--from", 1157, "--out", "a.csv")
    slots = pl.read_csv(ward, separator="\t", has_header=False, new_columns=[*"tijrs"])
    own = slots.filter((pl.col("i") == 1157) | (pl.col("j") == 1157))
    expected = own.group_by(pl.col("i") + pl.col("j") - 1157).agg(20 * pl.len())
    direct = pl.read_csv("a.csv").filter(pl.col("direct_seconds") > 0)
    assert dict(direct["node", "direct_seconds"].rows()) == dict(expected.rows())


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("blogcatalog", 333_983),
        ("cora", 5278),
        ("ppi", 38_739),
        ("wikipedia_pos", 184_812),
        ("collegemsg", 59_835),
    ],
)
def test_each_graph_is_read_whole(read, data_folder, name, count):
    result = read("edges", [data_folder / f"graphs/{name}/edges.csv"])
    assert (len(result.rows), result.rejects) == (count, [])


def test_movielens_keeps_its_users_and_films_apart(run, data_folder):
    ratings = data_folder / "graphs/movielens/ratings.csv"
    said = run("embed", ratings, "--walks-per-node", 1, "--dimensions", 4, "--out", "v.txt")
    assert "10,334 nodes and 100,836 edges" in said


def test_as733_ends_with_its_last_edges(run, data_folder):
    edges = data_folder / "graphs/as733/edges.csv"
    assert "7,033 edges" in run("embed", edges, "--walks-per-node", 1, "--out", "v.txt")


def test_bitcoin_otc_needs_a_choice_about_its_negative_weights(read, data_folder):
    paths = [data_folder / "graphs/bitcoin_otc/edges.csv"]
    with pytest.raises(InputError, match="3,563 weights are negative"):
        read("edges", paths)
    assert len(read("edges", paths, weights="positive").rejects) == 3563
