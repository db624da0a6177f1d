"""Finds the table in a text file: its separator, its header and its first row."""

import csv
import re
from collections import Counter
from itertools import permutations
from typing import NamedTuple

from tidewalk.errors import InputError
from tidewalk.files.read.columns import Columns

SPACES = " "  # as a separator: any run of spaces and tabs
SEPARATORS = ("\t", ";", ",", "|", SPACES)
WORD = r'"[^"]*"|\S+'
COMMENT = r"^\s*(#|%|```)"
REMARK = r"\s#\s.*"
MAX_TITLE_LINES = 100
_EPOCH = re.compile(r"1\d{9}(\d{3})?(\.\d*)?")  # seconds or milliseconds, 2001 to 2033
_NUMERIC = re.compile(r"[-+.]?\d")
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


class Layout(NamedTuple):
    separator: str
    names: list[str]  # "column 1" and so on where there is no header
    first_line: int  # of the rows, counted from 1
    has_header: bool
    chosen: dict[str, int]


class _Row(NamedTuple):
    line: int
    cells: list[str]
    comment: bool


def find_layout(lines: list[str], columns: Columns) -> Layout:
    """Take the first line that names the fields as the header, trying each separator."""
    tables = {separator: _rows(lines, separator) for separator in SEPARATORS}
    if re.match("%+MatrixMarket", lines[0]):
        return _matrix_market_layout(tables[SPACES], columns)
    for separator, rows in tables.items():
        for index, row in enumerate(rows[:MAX_TITLE_LINES]):
            if _names_fields(row, rows[index + 1 :], columns, separator):
                return Layout(separator, row.cells, row.line + 1, True, columns.require(row.cells))
    for separator, rows in tables.items():
        body = [row for row in rows if not row.comment]
        if 2 * sum(len(row.cells) > 1 for row in body) > len(body):
            return _unnamed_layout(separator, body, columns)
    raise InputError("has no columns: no commas, semicolons, tabs or spaces separate its values")


def numeric_columns(lines: list[str], layout: Layout) -> list[str]:
    """Name the columns whose first cells are mostly numbers."""
    rows = _rows(lines[layout.first_line - 1 :][:20], layout.separator)
    counts = Counter(
        index
        for row in rows
        for index, cell in enumerate(row.cells)
        if _NUMBER.fullmatch(cell) and not row.comment
    )
    return [name for index, name in enumerate(layout.names) if 2 * counts[index] > len(rows)]


def _matrix_market_layout(rows: list[_Row], columns: Columns) -> Layout:
    """Skip a Matrix Market file's first row, which is its size but would pass for an edge."""
    body = [row for row in rows if not row.comment][1:]
    if not body:
        raise InputError("is a matrix without entries")
    return _unnamed_layout(SPACES, body, columns)._replace(first_line=body[0].line)


def _rows(lines: list[str], separator: str) -> list[_Row]:
    rows = []
    for number, line in enumerate(lines, 1):
        text = line.lstrip("#%")[:20_000]
        if separator == SPACES:
            cells = re.findall(WORD, re.sub(REMARK, "", text))
        else:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        cells = [cell.strip().strip('"') for cell in cells]
        if any(cells):
            rows.append(_Row(number, cells, bool(re.match(COMMENT, line))))
    return rows


def _usual_width(rows: list[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if not row.comment)
    return widths.most_common(1)[0][0] if widths else 0


def _names_fields(row: _Row, below: list[_Row], columns: Columns, separator: str) -> bool:
    if columns.recognised(row.cells) < min(2, len(row.cells)) or not columns.find(row.cells):
        return False
    # Prose such as "# links from A to B" has the right words, but not the table's width.
    if (row.comment or separator == SPACES) and _usual_width(below) not in (0, len(row.cells)):
        return False
    # "a,b" is a header above numbers, but an edge among other edges of a, b and c.
    letters = {cell for cell in row.cells if len(cell) == 1}
    recurs = any(letters & {*other.cells[:2]} for other in below if other.cells != row.cells)
    return not recurs or columns.recognised(row.cells) > 2


def _unnamed_layout(separator: str, rows: list[_Row], columns: Columns) -> Layout:
    """Find the layout of a table that has no header, or one whose names are not recognised."""
    schema = columns.schema
    if rows[0].cells == ["", *map(str, range(max(len(rows[0].cells) - 1, 2)))]:
        raise InputError(
            "has pandas' numbers for its rows and columns; name the columns, and save it again"
        )
    if header := _odd_first_row(rows):
        names = header.cells
        # Two columns can only be an edge's ends, whatever they are called.
        if len(names) == len(schema.by_position) == 2 and not columns.recognised(names):
            columns = columns.in_customary_order()
        return Layout(separator, names, header.line + 1, True, columns.require(names))
    if any(column and not column.isdecimal() for column in columns.given.values()):
        columns.require(rows[0].cells)  # names the column that is not there
    width = max(len(row.cells) for row in rows)
    names = [f"column {index + 1}" for index in range(width)]
    chosen = columns.in_customary_order().find(names)
    if chosen is None:
        raise InputError(
            f"has no header that names its {width} columns; name them in order, as in "
            f"--fields {','.join(schema.by_position or schema.forms[-1])}{schema.hint}"
        )
    if not columns.given:
        if separator != SPACES:
            _refuse_doubtful_header(rows, columns)
        _refuse_epochs_as_ids(rows, chosen, columns)
        chosen |= _further_columns(rows, width, columns)
    return Layout(separator, names, 1, False, columns.with_attributes(names, chosen))


def _odd_first_row(rows: list[_Row]) -> _Row | None:
    """Return the first full row if it looks like a header: words above numbers or dates."""
    width = _usual_width(rows)
    full = [row for row in rows if len(row.cells) == width and sum(map(bool, row.cells)) > 1]
    if not full or any(map(_NUMERIC.match, full[0].cells)):
        return None
    for cell, *below in zip(*(row.cells for row in full), strict=True):
        if cell and sum(bool(_NUMERIC.match(other)) for other in below) > 0.8 * len(below):
            return full[0]
    return None


def _refuse_doubtful_header(rows: list[_Row], columns: Columns) -> None:
    first, order = rows[0], columns.schema.by_position
    words = {cell for cell in first.cells if cell and not re.search(r"\d", cell)}
    if len(words) == len(first.cells) > 1 and not any(words & {*row.cells} for row in rows[1:]):
        if columns.recognised([word for word in words if len(word) > 1]):
            columns.require(first.cells)  # a header, then, which lacks a column
        named = ",".join(map("=".join, zip(order, first.cells, strict=False)))
        raise InputError(
            f"line {first.line} may be a header or a row; give --fields {named} "
            f"if it is a header, or --fields {','.join(order)} if not"
        )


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
                f"columns in order with --fields, from {', '.join(columns.schema.fields)}"
            )


def _further_columns(rows: list[_Row], width: int, columns: Columns) -> dict[str, int]:
    """Find the weight or epoch time that SNAP and KONECT files put after an edge's two ends."""
    if "weight" not in columns.schema.fields:
        return {}
    found: dict[str, int] = {}
    for index in range(2, width):
        # networkx writes {} for an edge without attributes.
        cells = [cell for row in rows for cell in row.cells[index : index + 1] if cell.strip("{}")]
        if not cells:
            continue
        numbers = sum(bool(re.fullmatch(r"[-+.,\deE]+", cell)) for cell in cells)
        field = "time" if re.fullmatch(r"\d{9,}(\.\d*)?", cells[-1]) else "weight"
        if numbers < 0.9 * len(cells) or field in found:
            raise InputError(
                f"has no header, and column {index + 1} ({cells[0]!r}) is no plain weight or "
                "time; name the columns in order, as in --fields source,target,_,weight"
            )
        found[field] = index
    return found
