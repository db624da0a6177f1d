"""Columns are chosen by their names and checked by their values, and advice works."""

import re
import shlex

import pytest

from tidewalk.errors import InputError


def table(header, row, count=8):
    """`row` may use n, which counts the rows, o for one of two objects and t for an epoch time."""
    rows = (row.format(n=n, o=n % 2 + 1, t=1_700_000_000 + n // 2 * 30) for n in range(count))
    return "\n".join([header, *rows])


@pytest.mark.parametrize(
    ("header", "row", "taken"),
    [
        ("ship_uid,ais_pos_timestamp,gpsLat,gpsLon,lat_error", "{o},{t},5,6,1", "lat = gpsLat"),
        ("route_id,boat_id,time,lat,lon", "4,{o},{t},5,6", "id = boat_id"),
        ("id,t,gps_time,lat,lon", "{o},u,{t},5,6", "time = gps_time"),
        ("mmsi,device,time,lat,lon", ",{o},{t},5,6", "id = device"),
        ("id,name,time,lat,lon", "{n},b{o},{t},5,6", "id = name"),
        ("id,name,time,lat,lon", "{n},b{n},{t},5,6", "id = id"),
        ("id,vehicle,time,lat,lon", "{n},kind{o},5,5,6", "id = id"),
        ("id,time,x,y,home_lat,home_lon", "{o},{t},500,600,5,6", "x = x"),
        ("id,time,a.lat,b.lat,lon", "{o},{t},5,5,6", "lat = a.lat"),
        ("source,from,to", "web,{n},{o}", "source = from"),
        ("src_ip,src_port,dst_ip,dst_port", "10.0.0.{n},80,10.0.0.{o},22", "target = dst_ip"),
        ("start_time,end_time,start_station_id,end_station_id", "1,2,{n},{o}", "= start_station"),
        ("source,target,user_id,item_id,response_time", "{n},{o},1,2,", "target = target"),
        ("movie,actor", "{n},{o}", "source = movie"),
    ],
)
def test_the_column_that_a_person_would_take(read, header, row, taken):
    result = read("pings" if "lat" in header.lower() else "edges", table(header, row))
    assert taken in result.said
    assert (len(result.rows), result.rejects) == (8, [])


@pytest.mark.parametrize(
    ("kind", "header", "row", "options"),
    [
        ("pings", "id,gps_time,server_time,lat,lon", "{o},{t},{t}.5,5,6", "gps_time server_time"),
        ("pings", "id,timestamp,fix_time,lat,lon", "{o},20,{t},5,6", "fix_time timestamp"),
        ("pings", "id,who,time,lat,lon", "{n},b{o},{t},5,6", "who id"),
        ("pings", "id,boat_id,time,lat,lon", "e{n},{o},{t},5,6", "boat_id id"),
        ("pings", "kind,who,time,lat,lon", "car,b{o},{t},5,6", "who"),
        ("pings", "id,speed,When seen,lat,lon", "{o},3,{t},5,6", "When seen"),
        ("pings", "id,time,N,E,lat,lon", "{o},{t},1,1,120,6", "lat"),
        ("pings", "id,time,X,Y", "{o},{t},-74.07{n},40.6441", "Y"),
        ("pings", "report_id,who,time,lat,lon", "r{n},b{o},{t},5,6", "who"),
        ("edges", "source,sender,to", "web,{n},{o}", "sender source"),
        ("edges", "kind,who,whom,cost", "calls,{n},{o},0.5", "whom"),
    ],
)
def test_each_option_that_a_refusal_offers_reads_the_file(read, kind, header, row, options):
    with pytest.raises(InputError) as refusal:
        read(kind, text := table(header, row))
    offered = [
        shlex.split(o)[0] for o in re.findall(r"--fields ('.*?'|[^ ;]*\w)", str(refusal.value))
    ]
    assert " ".join(fields.rpartition("=")[2] for fields in offered) == options
    for fields in offered:
        assert len(read(kind, text, fields=fields).rows) == 8


def test_a_file_without_rows_is_judged_by_its_names(read):
    assert read("edges", "src_ip,dst_ip,bytes\n").said == "data.csv: no rows"


@pytest.mark.parametrize(
    ("text", "edges", "comments"),
    [
        ("#rain,#storm\n#storm,#wind\n", 2, 0),
        ("#rain ann\nann #storm\n# a remark\n#see the notes\n%20 ann\n", 3, 2),
        ("ann,#rain,\n#rain,#storm,\n", 2, 0),
        ("Friends of June\n% sym dynamic\n1 2 +1\n", 1, 2),
        ("```\n%%MatrixMarket matrix coordinate\n3 3 1\n1 2\n```\n", 1, 4),
        ("#Drug\tGene\nDB1\tP1\nDB2\tP1\n", 2, 1),
        ("1 2\n#3 4\n\n5 6\n", 2, 1),
        ("Calls in June\n\nfrom,to\n#1,2\n# the end\n", 1, 3),
    ],
)
def test_every_line_is_used_or_counted(run, save, text, edges, comments):
    said = run("embed", save(text), "--dimensions", 4, "--out", "v.txt")
    assert f"and {edges} edge" in said
    counts = {what: int(n) for what, n in re.findall(r"^lines (\w+) .*: (\d+)$", said, re.M)}
    assert counts.get("of", 0) == comments
    assert edges + sum(counts.values()) + ("from" in text) == text.count("\n")
