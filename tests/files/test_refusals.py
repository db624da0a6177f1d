"""Single bad rows are rejected. A file that cannot be right stops, with the remedy."""

import gzip
from pathlib import Path

import pytest

from tidewalk.errors import InputError
from tidewalk.files.write.outputs import Outputs


def test_each_bad_ping_is_rejected_with_its_line_and_reason(read):
    rows = {
        "a,1,50,8": None,
        ",2,50,8": "id is blank",
        "a,,50,8": "time is blank",
        "a,3,NaN,8": "lat is blank",
        "a,4,50,inf": "lon is not a number",
        "a,5,50": "lon is blank",
        "a,6,91,181": "position is 91/181, which AIS sends for blank",
        "a,7,0,0": "position is 0/0, which devices send for blank",
        "a,8,95,170": "position is out of range",
        "a,9999999999,50,8": "time is in the future",
    }
    result = read("pings", "\n".join(["id,time,lat,lon", *rows]))
    assert result.rows == [("a", 1, 50, 8)]
    assert result.rejects == list(enumerate(rows.values(), 2))[1:]


def test_a_file_with_mostly_failed_fixes_is_still_read(read):
    result = read("pings", "id,time,lat,lon\n" + "a,1,,\n" * 100 + "a,2,50,8\n")
    assert (len(result.rows), len(result.rejects)) == (1, 100)


def test_contacts_that_cannot_be_are_rejected(read):
    result = read("contacts", "a,b,start,end\n1,2,0,5\n1,1,0,5\n1,2,5,5\n")
    assert result.rows == [(1, 2, 0, 5)]
    assert result.rejects == [(3, "both ids are the same"), (4, "end is not after start")]


def test_a_weight_that_is_no_number_matters_only_where_it_is_used(read):
    text = "source,target,weight,op\n1,2,NaN,add\n1,2,NA,delete\n1,2,,add\n1,2,0,add\n"
    assert read("edges", text).rejects == [
        (2, "weight is not a number"),
        (5, "weight is not positive"),
    ]
    assert not read("edges", text, weights="ignore").rejects


def test_a_title_or_a_bad_first_row_is_not_taken_for_a_header(read):
    result = read("contacts", "Ward,,\nn/a,1,2\n40,1,2\n60,1,2\n", slot=20)
    assert (len(result.rows), [line for line, _ in result.rejects]) == (2, [1, 2])


def test_a_row_of_totals_is_no_edge(read):
    result = read("edges", "source,target,weight\n1,2,3\n2,3,4\nTotal,5,7\n")
    assert (len(result.rows), result.rejects) == (2, [(4, "source is not an id")])


DRIFT = "".join(f"7,{60 * n},{-74.0712 + n / 900},40.6441\n" for n in range(5))

REFUSED = [
    ("pings", "id,time,lat,lon\n1,0,-122.4,37.8\n", "look swapped.*--fields lat="),
    ("pings", "id,time,lat,lon\n1,0,5505339,715851\n", "not degrees.*--fields x="),
    ("pings", "id,time,x,y\n" + DRIFT, "look like degrees.*--fields lon="),
    ("pings", "id,time,x,y\n1,0,-74.071,40.644\n2,0,-74.072,40.645\n", "look like degrees"),
    ("pings", "id,time,x (km),y (km)\n1,0,5,5\n", "no column for"),
    ("pings", "who,time,lat,lon\n1,0,5,5\n", "no column for id among who, .*--fields id="),
    ("pings", "id,time,lat,lat,lon\n1,0,5,6,5\n", "--fields lat=3 or --fields lat=4"),
    ("pings", "0 1 5 5\n", r"no header .* \(0, 1, 5, 5\).*--fields, from id"),
    ("pings", "id,frame,x,y\n1,0,5,5\n", "--frame-rate"),
    ("pings", "id,time,x,y\n1,10:00:00,5,5\n", "times of day without dates"),
    ("pings", "id,time,x,y\n1,2024-06-13 10:00 EST,5,5\n", "line 2.*EST.*--time-format"),
    ("pings", "id,time,x,y\n1,13/06/2024,5,5\n1,06/13/2024,5,5\n", "one spelling"),
    ("pings", "id,time,x,y\n3.67E+08,0,5,5\n", "rounded by a spreadsheet"),
    ("pings", "id,time,lat,lon\n1,0,55,5,12,25\n", "separator is out of place"),
    ("pings", "id,time,x,y\n", "no pings"),
    ("pings", "", "is empty"),
    ("edges", "source,target,weight\n1,2,-1\n2,3,-2\n", "2 weights are negative.*--weights"),
    (
        "edges",
        "source,target,weight\n" + "1,2,1\n" * 90 + "2,3,-2\n" * 11,
        "11 weights are negative",
    ),
    ("edges", "who,whom\nada,bo\ncy,bo\n", "may be a header or a row"),
    ("edges", "who,what,rating\n1,2,5\n", "no column for source and target"),
    ("edges", "node,label\n1,2\n", "no column for source and target"),
    ("edges", "1 2 knows\n", "--fields source,target$"),
    ("edges", "1 2 3 4\n", "no plain weight or time"),
    ("edges", "from,to,action\n1,2,like\n", "op is none of"),
    ("edges", "ada\nbo\n", "has no columns"),
    ("contacts", "t,i,j\n20,1,2\n", "--slot"),
    ("contacts", "20 1 2\n", "--slot"),
    ("pings", "id,time,x,y\n1,1.71975E+12,5,5\n", "time .* rounded by a spreadsheet"),
    ("pings", "id,date,time,x,y\n1,2024-06-30,115900,5,5\n", "look like times of day"),
    (
        "pings",
        "id,day,time,x,y\n1,Mon,70,5,5\n1,Mon,90,5,5\n1,Tue,80,5,5\n",
        "look like times of day",
    ),
    ("edges", ",0,1\n0,10,20\n1,20,30\n", "pandas' numbers"),
    ("edges", "1500000000 1 2\n1500000020 1 3\n", "column 1 looks like times"),
]


@pytest.mark.parametrize(("kind", "text", "message"), REFUSED)
def test_a_file_that_cannot_be_right_stops_with_the_cause(read, kind, text, message):
    with pytest.raises(InputError, match=message):
        read(kind, text)


def test_slow_things_in_a_small_room_can_be_declared_metres(read):
    assert len(read("pings", "id,time,x,y\n" + DRIFT, metres=True).rows) == 5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "cut.csv.gz",
            gzip.compress(b"id,time,x,y\n" + b"1,2,500,4\n" * 99)[:-9],
            "cannot be read",
        ),
        ("plain.csv.gz", b"id,time,x,y\n", "cannot be read"),
        ("book.xlsx", b"PK", "is no workbook"),
        ("book.xls", b"", "save it as .xlsx"),
        ("club.txt", b"*Vertices 2\n1 a\n", "is Pajek"),
        ("days.tar.gz", b"", "unpack it first"),
        ("club.gml", b"graph [\nnode [\nid 0\n]\n]\n", "export its edges"),
        ("day.zip", b"PK", "unpack"),
        ("text.parquet", b"id,time,x,y\n1,2,3,4\n", "(?i)parquet"),
        ("array.json", b'[{"id": 1},', "neither JSON nor JSON Lines"),
        ("cut.gpx", b"<gpx><trk>", "not well-formed"),
        ("route.gpx", b"<gpx><rte/></gpx>", "no tracks"),
        ("noise.csv", bytes(range(256)) * 9, "noise.csv"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_foreign_file_is_named(read, name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read("pings", [Path(name)])


def test_degrees_and_metres_do_not_mix(read, save):
    paths = [save("id,time,x,y\n1,0,500,5\n", "a.csv"), save("id,time,lat,lon\n1,0,5,5\n", "b.csv")]
    with pytest.raises(InputError, match=r"b\.csv: has lat and lon, unlike"):
        read("pings", paths)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("id=ship", "names a column 'ship'"),
        ("id=9", "names a column '9'"),
        ("z=x", "no field 'z'"),
        ("x=y,y=y", "both x and y from 'y'"),
        ("id,frame,x,y", "--frame-rate"),
    ],
)
def test_wrong_fields_are_named(read, fields, message):
    with pytest.raises(InputError, match=message):
        read("pings", "id,time,x,y\n1,0,5,5\n", fields=fields)


def test_slots_with_the_time_last_are_refused_until_their_columns_are_named(read):
    text = "1 2 1500000020\n"
    with pytest.raises(InputError, match="column 3 looks like times"):
        read("contacts", text, slot=20)
    assert read("contacts", text, slot=20, fields="i,j,t").rows == [(1, 2, 15e8, 15e8 + 20)]


def test_seconds_beside_dates_are_read_if_they_count_on_or_are_declared(read):
    counting = "id,day,time,x,y\n1,Mon,180,5,5\n1,Tue,86580,5,5\n"
    assert [row[1] for row in read("pings", counting).rows] == [180, 86580]
    declared = read("pings", "id,date,time,x,y\n1,2024-06-30,100,5,5\n", fields="date=")
    assert declared.rows == [(1, 100, 5, 5)]


@pytest.mark.parametrize(
    ("flags", "words"),
    [(("--since", "2024"), "in the 1970s"), (("--out", "reached.json"), ".csv or .parquet")],
)
def test_trace_refuses_a_year_for_a_time_and_a_format_it_cannot_write(run, save, flags, words):
    path = save("a,b,start,end\n1,2,1500000000,1500000020\n")
    assert words in run("trace", path, "--from", 1, *flags, fails=True)


def test_standard_output_is_no_place_for_a_draft():
    with pytest.raises(InputError, match="not a regular file"):
        Outputs([]).draft(Path("/dev/stdout"))


def test_a_column_named_for_milliseconds_is_not_read_as_seconds(read):
    text, fields = "id,time (ms),x,y\n1,1200,500,5\n", "time=time (ms)"
    with pytest.raises(InputError, match="--time-format ms"):
        read("pings", text, fields=fields)
    assert read("pings", text, fields=fields, time_format="ms").rows == [(1, 1.2, 500, 5)]
    epoch = read("pings", text.replace("1200", "1500000000000"), fields=fields)
    assert epoch.rows == [(1, 15e8, 500, 5)]


def test_a_date_with_its_hours_in_another_column_is_not_read_as_midnight(read):
    with pytest.raises(InputError, match="split over 'date' and 'Hour'"):
        read("pings", "id,date,Hour,lat,lon\na,2024-06-30,11,50,8\na,2024-06-30,12,50,8\n")
