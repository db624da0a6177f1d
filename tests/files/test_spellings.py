"""The same data, saved in other ordinary ways, gives the same rows."""

import random
from datetime import UTC, datetime

import polars as pl
import pytest

from tidewalk.errors import InputError
from tidewalk.files.read import external_sort, text

CLEAN = "id,time,lat,lon\n007,2024-06-13 15:04:00,55.5,-12.25\nÆrø,2024-06-14 00:00:00,55.75,12.5\n"
MOMENTS = [datetime(2024, 6, 13, 15, 4, tzinfo=UTC), datetime(2024, 6, 14, tzinfo=UTC)]
FIRST, SECOND = (moment.timestamp() for moment in MOMENTS)
ROWS = [("007", FIRST, 55.5, -12.25), ("Ærø", SECOND, 55.75, 12.5)]
SEMICOLONS = CLEAN.replace(",", ";")

SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "a date and a time under other names": CLEAN.replace("time", "GMT Date,GMT Time")
    .replace(" 15:", ",15:")
    .replace(" 00:", ",00:"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.strip(),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": 'Fleet 6" report, June\n\nExported,today\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "capitals": CLEAN.replace("id,time,lat,lon", "ID,Time (UTC),LAT,Lon"),
    "typographic minus": CLEAN.replace("-12", "−12"),
    "full-width digits": CLEAN.replace("55.5", "\uff15\uff15\uff0e\uff15"),
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_gives_the_same_rows(read, way):
    result = read("pings", SAVED[way])
    assert (result.rows, result.rejects) == (ROWS, [])


def with_times(first, second):
    return CLEAN.replace("2024-06-13 15:04:00", first).replace("2024-06-14 00:00:00", second)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S.%f+00:00", "%Y-%m-%d %H:%M:%S UTC"),
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y %H:%M", "%d-%m-%Y %H:%M:%S"),
        *("%d.%m.%Y %H:%M", "%d.%m.%y %H:%M", "%Y/%m/%d %H:%M:%S", "%d %b %Y %H:%M:%S"),
        *('"%B %d, %Y %I:%M %p"', "%d-%b-%y %H:%M", "%Y%m%d%H%M", "%Y%m%d%H%M%S"),
    ],
)
def test_dates_in_other_spellings_agree(read, spelling):
    assert read("pings", with_times(*(m.strftime(spelling) for m in MOMENTS))).rows == ROWS


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_epochs_in_any_unit_agree(read, per_second):
    epochs = (str(int(seconds) * per_second) for seconds in (FIRST, SECOND))
    assert read("pings", with_times(*epochs)).rows == ROWS


def test_offsets_and_a_bare_midnight_can_mix(read):
    assert read("pings", with_times("2024-06-13T17:04:00+02:00", "2024-06-14")).rows == ROWS


def test_one_row_in_another_spelling_among_thousands_is_read(read):
    usual = "1,2024-06-13 15:04:00,5,5\n" * 3000
    content = f"id,time,lat,lon\n{usual}1,2024-06-14T00:00:00Z,5,5\n1,2024-13-45,5,5\n{usual}"
    result = read("pings", content)
    assert (result.rows[-1][1], result.rejects) == (SECOND, [(3003, "time is not a time")])


def test_a_time_zone_applies_only_to_times_without_one(read):
    local = with_times("2024-06-13 17:04", "2024-06-14T00:00:00Z")
    assert read("pings", local, time_zone="Europe/Copenhagen").rows == ROWS


def test_a_time_format_overrides(read):
    odd = with_times("15h04 13|06|2024", "00h00 14|06|2024")
    assert read("pings", odd, time_format="%Hh%M %d|%m|%Y").rows == ROWS
    assert read("pings", with_times("1200", "1700"), time_format="ms").rows[0][1] == 1.2


def test_spreadsheet_days_are_asked_about_and_then_read(read):
    serial = with_times("45456.6277777778", "45457")
    with pytest.raises(InputError, match="--time-format excel"):
        read("pings", serial)
    assert read("pings", serial, time_format="excel").rows == ROWS


def test_a_doubtful_day_order_is_asked_about_and_then_read(read):
    doubtful = with_times("01/06/2024 00:00", "02/06/2024 00:00")
    with pytest.raises(InputError, match=r"01/06/2024.*day-first"):
        read("pings", doubtful)
    for order, month, day in (("day-first", 6, 1), ("month-first", 1, 6)):
        first = read("pings", doubtful, time_format=order).rows[0][1]
        assert first == datetime(2024, month, day, tzinfo=UTC).timestamp()


def test_a_day_far_down_or_in_another_file_settles_the_order(read, save, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 100)
    early, late = "1,01/06/2024 00:00,5,5\n" * 50, "1,13/06/2024 00:00,5,5\n"
    header, june = "id,time,lat,lon\n", datetime(2024, 6, 1, tzinfo=UTC).timestamp()
    assert read("pings", header + early + late).rows[0][1] == june
    paths = [save(header + early, "1.csv"), save(header + late, "13.csv")]
    assert read("pings", paths).rows[0][1] == june


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (['"1,234.5"', "2"], ",", [1234.5, 2]),
        (['"1,5"', '"1,234"'], ",", [1.5, 1.234]),
        (["1.234,5", "1.234"], ";", [1234.5, 1234]),
        (["1\u00a0234,5", "0,125"], ";", [1234.5, 0.125]),
        (["1,234", "2"], ";", [1.234, 2]),
        (["1.5", "1e3"], ";", [1.5, 1000]),
    ],
)
def test_the_other_numbers_settle_what_a_comma_means(read, cells, separator, expected):
    rows = [("source", "target", "weight"), *(("1", "2", cell) for cell in cells)]
    content = "\n".join(map(separator.join, rows))
    assert [row[3] for row in read("edges", content).rows] == expected


def test_a_doubtful_comma_is_asked_about_and_then_read(read):
    content = 'source,target,weight\n1,2,"1,234"\n'
    with pytest.raises(InputError, match=r"'1,234'.*--decimal"):
        read("edges", content)
    assert read("edges", content, decimal=".").rows[0][3] == 1234


@pytest.mark.parametrize(
    ("cells", "ids"),
    [
        (["007", "7"], ["007", "7"]),
        (["7.0", "8"], [7, 8]),
        (["7.000000000000000000e+00", "-8"], [7, -8]),
        (["1.0", "1.10", "1.1"], ["1.0", "1.10", "1.1"]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["NA", "DE"], ["NA", "DE"]),
        (["NA", "1"], [1]),
        (["x^2", "#tag", "1e5"], ["x^2", "#tag", "1e5"]),
        (["Zoe\u0308", "Zoë"], ["Zoë", "Zoë"]),
    ],
)
def test_ids_keep_their_identity(read, cells, ids):
    content = "id,time,x,y\n" + "".join(f"{cell},1,500,500\n" for cell in cells)
    assert [row[0] for row in read("pings", content).rows] == ids


def test_a_bom_is_no_part_of_the_first_id_when_utf_8_is_named(read):
    assert read("edges", "1,2".encode("utf-8-sig"), encoding="utf-8").rows == [("add", 1, 2, None)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(read, encoding):
    with pytest.raises(InputError, match=f"--encoding {encoding}"):
        read("pings", CLEAN.encode(encoding))
    assert read("pings", CLEAN.encode(encoding), encoding=encoding).rows == ROWS


def test_stray_quotes_join_no_lines_and_stay_in_their_cells(read):
    text = 'id,time,x,y,note\n6" a,1,500,0,3"\nb,2,500,0,\n "c, d",3,500,0,5" x\ne,4,500,0,4"\n'
    assert [row[0] for row in read("pings", text).rows] == ['6" a', "b", "c, d", "e"]


@pytest.mark.parametrize("block", [7, 50, 10_000])
def test_lines_are_counted_through_odd_quoting_in_blocks_of_any_size(read, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    lines = [
        "id,note,time,x,y",
        'a,"two\nlines",1,500,0',
        "b,,soon,500,0",
        'c,12" pipe,3,500,0',
        'd,"open,4,500,0',
        "e,one, two,5,500,0",
        "id,note,time,x,y",
        'f,"say ""hi""",6,500,0',
    ]
    result = read("pings", "\n".join(lines))
    assert [row[0] for row in result.rows] == ["a", "c", "f"]
    assert result.rejects == [
        (4, "time is not a time"),
        (6, "a quote is out of place"),
        (7, "more than 5 cells, so a separator is out of place"),
        (8, "repeats the header"),
    ]


@pytest.mark.parametrize("distinct", [1, 7, 5000])
def test_rows_spilled_in_many_runs_come_back_in_order_and_in_small_batches(monkeypatch, distinct):
    for name, rows in {"RUN_ROWS": 300, "PAGE_ROWS": 16, "BATCH_ROWS": 50}.items():
        monkeypatch.setattr(external_sort, name, rows)
    keys = random.Random(distinct).choices(range(distinct), k=3000)
    table = pl.DataFrame({"time": keys}).with_row_index("origin")
    rows = external_sort.OrderedRows("time")
    for block in table.iter_slices(130):
        rows.add(block)
    batches = list(rows)
    assert pl.concat(batches).rows() == sorted(table.rows(), key=lambda row: row[::-1])
    assert max(map(len, batches)) <= 100
    assert pl.concat(rows).equals(pl.concat(batches))
