"""Finds the table in a text file: its separator, its header and its first row."""

import csv
import re
from itertools import dropwhile, permutations, takewhile
from statistics import mode
from typing import NamedTuple

from tidewalk.errors import InputError
from tidewalk.files.read.columns import Columns
from tidewalk.files.read.layouts import Layout
from tidewalk.files.words import listing

SPACES = " "  # as a separator: any run of spaces and tabs
SEPARATORS = ("\t", ";", ",", "|", SPACES)
COMMENT = r"^\s*(#|%|```)"
REMARK = r"[ \t]#[ \t].*"
MAX_TITLE_LINES = 100
_EPOCH = re.compile(r"1\d{9}(\d{3})?(\.\d*)?")  # seconds or milliseconds, 2001 to 2033
_NUMERIC = re.compile(r"[-+.]?\d")


class Header(NamedTuple):
    separator: str
    names: list[str]  # "column 1" and so on where there is no header
    line: int  # of the names, counted from 1, or 0 for none
    first_line: int  # of the rows
    positions: dict[str, int]  # of the fields that are known by their place alone
    may_tag: bool = True  # whether a row may start like a comment, as the id #rain does
    least_width: int = 2  # of such a row


class _Row(NamedTuple):
    line: int
    cells: list[str]
    text: str
    comment: bool


def find_header(head: str, columns: Columns, layout: Layout) -> Header:
    """Take the first line that names the fields as the header, trying each separator."""
    skipped = found[0].count("\n") if (found := re.match(layout.preamble, head)) else 0
    lines = list(enumerate(head.split("\n")[:1000], 1))[skipped:]
    present = [separator for separator in SEPARATORS if separator in head or separator == SPACES]
    tables = {separator: _rows(lines, separator) for separator in present}
    for separator, rows in tables.items():
        for index, row in enumerate(rows[:MAX_TITLE_LINES]):
            if _names_fields(row, rows[:index], rows[index + 1 :], columns, separator):
                may_tag = separator != SPACES or _may_tag(rows[index + 1 :])
                return Header(separator, row.cells, row.line, row.line + 1, {}, may_tag)
    for separator, rows in tables.items():
        body = _without_comments(rows)
        if 2 * sum(len(row.cells) > 1 for row in body) > len(body):
            return _unnamed(separator, body, columns, layout)
    raise InputError("has no columns: no commas, semicolons, tabs or spaces separate its values")


def _rows(lines: list[tuple[int, str]], separator: str) -> list[_Row]:
    rows = []
    for number, line in lines:
        text = line.lstrip("#%")[:20_000]
        text = " ".join(re.sub(REMARK, "", text).split()) if separator == SPACES else text
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        if any(cells := [cell.strip().strip('"').lstrip("#") for cell in cells]):
            rows.append(_Row(number, cells, line, bool(re.match(COMMENT, line))))
    return rows


def _usual_width(rows: list[_Row]) -> int:
    return mode([len(row.cells) for row in rows if not row.comment] or [0])


def _may_tag(rows: list[_Row]) -> bool:
    firsts = [row.cells[0] for row in rows if not row.comment]
    return 2 * sum(map(str.isdecimal, firsts)) <= len(firsts)


def _without_comments(rows: list[_Row]) -> list[_Row]:
    """Keep the lines such as `#rain,ann` that have a row's shape, if the file has tags for ids."""
    later = list(dropwhile(lambda row: row.comment, rows)) or rows[1:]
    if _may_tag(rows) and any(re.search(r"(^|[\s,;|])[#%]\w", row.text) for row in later):
        tags = [
            row._replace(comment=False) if re.match(r"[#%]\w", row.text) else row for row in rows
        ]
        width = _usual_width(rows) or _usual_width(tags)
        rows = [
            tag if len(tag.cells) == width else row for tag, row in zip(tags, rows, strict=True)
        ]
    return [row for row in rows if not row.comment]


def _names_fields(
    row: _Row, above: list[_Row], below: list[_Row], columns: Columns, separator: str
) -> bool:
    # Names that only have the right words are trusted only at the top of the table.
    if (known := columns.recognised(row.cells)) < 2 and (
        columns.by_place_only or re.search(r"\d", row.text) or _usual_width(above) == len(row.cells)
    ):
        return False
    # Prose such as "# links from A to B" has the right words, but not the table's width.
    if (row.comment or separator == SPACES) and _usual_width(below) not in (0, len(row.cells)):
        return False
    # "a,b" is a header above numbers, but an edge among other edges of a, b and c.
    doubted = {cell for cell in row.cells if len(cell) == 1 or (cell and known < 2)}
    recurs = known <= 2 and any(doubted & {*r.cells[:2]} for r in below if r.cells != row.cells)
    return not recurs and columns.are_among(row.cells)


def _unnamed(separator: str, rows: list[_Row], columns: Columns, layout: Layout) -> Header:
    """Describe a table that has no header, or one whose names are not recognised."""
    first, order = rows[0], columns.schema.by_position
    if first.cells == ["", *map(str, range(max(len(first.cells) - 1, 2)))]:
        raise InputError(
            "has pandas' numbers for its rows and columns; name the columns, and save it again"
        )
    by_name = any(column and not column.isdecimal() for column in columns.given.values())
    header = None if layout.header else _odd_first_row(rows) or (first if by_name else None)
    if not (header or columns.given or layout.header or separator == SPACES):
        header = _wordy_first_row(rows, columns)
    customary = {field: index for index, field in enumerate(order)}
    if header:
        # Two columns can only be an edge's ends, whatever they are called.
        ends = len(header.cells) == len(order) == 2 and not columns.recognised(header.cells)
        return Header(
            separator, header.cells, header.line, header.line + 1, customary if ends else {}
        )
    width = max(len(row.cells) for row in rows)
    names = [f"column {index + 1}" for index in range(width)]
    if layout.header:
        names, customary = (layout.header.split(",") + names)[:width], {}
    elif not columns.by_position(customary).are_among(names):
        raise InputError(
            f"has no header that names its {width} columns ({listing(first.cells, 8)}); list them "
            f"in order with --fields, from {listing(columns.schema.fields)} and _ for any other"
            + columns.schema.hint
        )
    elif not columns.given:
        _refuse_epochs_as_ids(rows, customary, columns)
        customary |= _further_columns(rows, width) if "weight" in columns.schema.fields else {}
    filled = (max(n for n, cell in enumerate(row.cells, 1) if cell) for row in rows)
    return Header(separator, names, 0, first.line, customary, _may_tag(rows), mode(filled))


def _odd_first_row(rows: list[_Row]) -> _Row | None:
    """Return the fullest of the first rows if it looks like a header: words above numbers."""
    width = _usual_width(rows)
    full = [row for row in rows if len(row.cells) == width and sum(map(bool, row.cells)) > 1]
    wordy = list(takewhile(lambda row: not any(map(_NUMERIC.match, row.cells)), full[:10]))
    for _, *cells in zip(*(row.cells for row in full if wordy), strict=True):
        if sum(bool(_NUMERIC.match(other)) for other in cells) > 0.8 * len(cells):
            # "Exported,today" is as full as a header of two columns.
            return wordy[-1] if width == 2 else max(wordy, key=lambda r: sum(map(bool, r.cells)))
    return None


def _wordy_first_row(rows: list[_Row], columns: Columns) -> _Row | None:
    """Return the first row if it has only words that never recur, and so is a header."""
    first = rows[0]
    words = {cell for cell in first.cells if cell and not re.search(r"\d", cell)}
    if not len(words) == len(first.cells) > 1 or any(words & {*row.cells} for row in rows[1:]):
        return None
    if len(words) == 2 == len(columns.schema.by_position) and not columns.recognised(
        [word for word in words if len(word) > 1]
    ):
        raise InputError(
            f"line {first.line} may be a header or a row; give --fields source={first.cells[0]},"
            f"target={first.cells[1]} if it is a header, or --fields source,target if not"
        )
    return first


def _refuse_epochs_as_ids(rows: list[_Row], chosen: dict[str, int], columns: Columns) -> None:
    """Refuse a list in which one end's ids look like epoch times and the other's do not.

    Lists with times come as both `t i j` and `i j t`, so the customary order may be wrong.
    """
    ends = [index for field, index in chosen.items() if columns.schema.fields[field].kind == "id"]
    epochs = {
        index: {bool(_EPOCH.fullmatch(row.cells[index])) for row in rows if len(row.cells) > 2}
        for index in ends
    }
    for index, other in permutations(ends, 2):
        if epochs[index] == {True} and epochs[other] == {False}:
            raise InputError(
                f"has no header, and column {index + 1} looks like times, not ids; name the "
                f"columns in order with --fields, from {listing(columns.schema.fields)}"
            )


def _further_columns(rows: list[_Row], width: int) -> dict[str, int]:
    """Find the weight or epoch time that SNAP and KONECT files put after an edge's two ends."""
    found: dict[str, int] = {}
    for index in range(2, width):
        if not (cells := [cell for row in rows for cell in row.cells[index : index + 1] if cell]):
            continue
        numbers = sum(bool(re.fullmatch(r"[-+.,\deE]+", cell)) for cell in cells)
        field = "time" if re.fullmatch(r"\d{9,}(\.\d*)?", cells[-1]) else "weight"
        if numbers < 0.9 * len(cells) or field in found:
            raise InputError(
                f"has no header, and column {index + 1} ({cells[0]!r}) is no plain weight or "
                f"time; to leave it out, give --fields {','.join(['source', 'target', *found])}"
            )
        found[field] = index
    return found
