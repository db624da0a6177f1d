"""Finds the table in a text file: its separator, its header and its first row."""

import csv
import re
from collections.abc import Container, Iterable
from functools import cache, partial
from itertools import dropwhile, takewhile
from statistics import mode
from typing import NamedTuple

from tidewalk.errors import InputError
from tidewalk.files.read.columns import Chooser
from tidewalk.files.read.layouts import Layout
from tidewalk.files.words import listing

SPACES = " "  # as a separator: any run of spaces and tabs
SEPARATORS = ("\t", ";", ",", "|", SPACES)
COMMENT = r"^\s*(#|%|```)"
REMARK = r"[ \t]#[ \t].*"
MAX_TITLE_LINES = 100
_EPOCH = re.compile(r"1\d{9}(\d{3})?(\.\d*)?")  # seconds or milliseconds, 2001 to 2033
_TIME = re.compile(r"\d{9,}(\.\d*)?|\d{1,3}(,\d{3}){3,}|\d{4}-\d\d-\d\d.*")
# A row that starts with two ids apart by spaces, unless they are one number such as 1 234 567.
_SPACED_IDS = re.compile(r"(?!\d{1,3}( \d{3})+[,\t]) *\d+(,\d{3})* +\d+(,\d{3})*([ \t]|$)")
_NUMERIC = re.compile(r"[-+.]?\d")


class Header(NamedTuple):
    separator: str
    names: list[str]  # "column 1" and so on where there is no header
    line: int  # of the names, counted from 1, or 0 for none
    first_line: int  # of the rows
    fields: tuple[str, ...] = ()  # of the first columns, where only their place tells
    may_tag: bool = True  # whether a row may start like a comment, as the id #rain does
    least_width: int = 2  # of such a row
    doubt: str = ""


class _Row(NamedTuple):
    line: int
    cells: list[str]
    text: str
    comment: bool
    filled: int  # how many cells are not empty


def find_header(head: str, chooser: Chooser, layout: Layout) -> Header:
    """Take the first line that names the fields as the header, trying each separator."""
    skipped = found[0].count("\n") if (found := re.match(layout.preamble, head)) else 0
    lines = list(enumerate(head.split("\n")[:1000], 1))[skipped:]
    present = [separator for separator in SEPARATORS if separator in head or separator == SPACES]
    table = cache(partial(_rows, lines))  # the first separator usually has the header
    if "weight" in chooser.schema.fields and not (chooser.given or layout.name):
        for rows in map(table, present):
            _refuse_matrix([row.cells for row in rows if not row.comment], chooser)
    for separator in present:
        rows = table(separator)
        for index, row in enumerate(rows[:MAX_TITLE_LINES]):
            if _names_fields(row, rows[:index], rows[index + 1 :], chooser, separator):
                may_tag = separator != SPACES or _may_tag(rows[index + 1 :])
                return Header(separator, row.cells, row.line, row.line + 1, (), may_tag)
    for separator in present:
        body = _without_comments(table(separator))
        if separator in ",\t" and _mostly(_SPACED_IDS.match(row.text) for row in body):
            continue
        if not _mostly(len(row.cells) > 1 for row in body):
            continue
        header = _unknown_header(body, chooser, separator) if not layout.header else None
        if not header:
            return _by_position(separator, body, chooser, layout)
        # Two columns can only be an edge's ends, whatever they are called.
        order = chooser.schema.by_position
        ends = len(header.cells) == len(order) == 2 and not chooser.recognised(header.cells)
        return Header(separator, header.cells, header.line, header.line + 1, order if ends else ())
    raise InputError("has no columns: no commas, semicolons, tabs or spaces separate its values")


def _rows(lines: list[tuple[int, str]], separator: str) -> list[_Row]:
    rows = []
    for number, line in lines:
        text = line.lstrip("#%")[:20_000]
        text = " ".join(re.sub(REMARK, "", text).split()) if separator == SPACES else text
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        cells = [cell.strip().strip('"').lstrip("#") for cell in cells]
        if filled := sum(map(bool, cells)):
            rows.append(_Row(number, cells, line, bool(re.match(COMMENT, line)), filled))
    return rows


def _refuse_matrix(rows: list[list[str]], chooser: Chooser) -> None:
    """Refuse a square of numbers that looks like an adjacency matrix, with or without labels."""
    if rows and not any(map(_NUMERIC.match, rows[0])):
        if chooser.recognised([name for name in rows[0] if len(name) > 1]):
            return
        rows = rows[1:]
    rows = [row[not _NUMERIC.match(row[0]) :] for row in rows]
    if len(rows) < 3 or any(len(row) != len(rows) for row in rows):
        return
    try:
        matrix = [list(map(float, row)) for row in rows]
    except ValueError:
        return
    diagonal = {row[index] for index, row in enumerate(matrix)}
    mirrored = diagonal == {1} and matrix == [*map(list, zip(*matrix, strict=True))]
    if diagonal == {0} or mirrored or {cell for row in matrix for cell in row} == {0, 1}:
        raise InputError(
            "looks like an adjacency matrix; export its edges as a table, or give "
            "--fields source,target,weight if each row is an edge"
        )


def _usual_width(rows: list[_Row]) -> int:
    return mode([len(row.cells) for row in rows if not row.comment] or [0])


def _mostly(truths: Iterable[object]) -> bool:
    return sum(1 if truth else -1 for truth in truths) > 0


def _may_tag(rows: list[_Row]) -> bool:
    return not _mostly(row.cells[0].isdecimal() for row in rows if not row.comment)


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
    row: _Row, above: list[_Row], below: list[_Row], chooser: Chooser, separator: str
) -> bool:
    by_place = any(map(str.isdecimal, chooser.given.values()))
    # Names that only have the right words are trusted only at the top of the table.
    if (known := chooser.recognised(row.cells)) < 2 and (
        by_place or re.search(r"\d", row.text) or _usual_width(above) == len(row.cells)
    ):
        return False
    # Prose such as "# links from A to B" has the right words, but not the table's width.
    if (row.comment or separator == SPACES) and _usual_width(below) not in (0, len(row.cells)):
        return False
    # Below other full rows, "a likes b" is one more of them.
    lettered = not chooser.given and not chooser.recognised([c for c in row.cells if len(c) > 1])
    if lettered and any(other.filled == row.filled and not other.comment for other in above):
        return False
    # "a,b" is a header above numbers, but an edge among other edges of a, b and c.
    doubted = {cell for cell in row.cells if len(cell) == 1 or (cell and known < 2)}
    recurs = known <= 2 and any(doubted & {*r.cells[:2]} for r in below if r.cells != row.cells)
    return not recurs and chooser.has_fields(row.cells)


def _unknown_header(rows: list[_Row], chooser: Chooser, separator: str) -> _Row | None:
    """Find a header whose names are not recognised: words above numbers, or that never recur."""
    first, width = rows[0], _usual_width(rows)
    if first.cells == ["", *map(str, range(max(len(first.cells) - 1, 2)))]:
        raise InputError("has pandas' numbers for its rows and columns; name the columns in it")
    full = [row for row in rows if len(row.cells) == width and row.filled > 1]
    wordy = list(takewhile(lambda row: not any(map(_NUMERIC.match, row.cells)), full[:10]))
    for _, *cells in zip(*(row.cells for row in full if wordy), strict=True):
        if sum(bool(_NUMERIC.match(cell)) for cell in cells) > 0.8 * len(cells):
            # "Exported,today" is as full as a header of two columns.
            return wordy[-1] if width == 2 else max(wordy, key=lambda row: row.filled)
    if chooser.given:
        return first if any(re.search(r"\D", name) for name in chooser.given.values()) else None
    words = {cell for cell in first.cells if cell and not re.search(r"\d", cell)}
    if separator == SPACES or not len(words) == len(first.cells) > 1 or _recur(words, rows[1:]):
        return None
    names = [word for word in words if len(word) > 1]
    if len(words) == 2 == len(chooser.schema.by_position) and not chooser.recognised(names):
        raise InputError(
            f"line {first.line} may be a header or a row; give --fields source={first.cells[0]},"
            f"target={first.cells[1]} if it is a header, or --fields source,target if not"
        )
    return first


def _by_position(separator: str, rows: list[_Row], chooser: Chooser, layout: Layout) -> Header:
    """Describe a table without a header."""
    schema, width, doubt = chooser.schema, max(len(row.cells) for row in rows), ""
    names, fields = [f"column {index + 1}" for index in range(width)], schema.by_position
    in_order = f"name the columns in order with --fields, from {listing(schema.fields)}"
    if layout.header:
        names, fields = (layout.header.split(",") + names)[:width], ()
    elif not chooser.by_position(fields).has_fields(names):
        raise InputError(
            f"has no header that names its {width} columns ({listing(rows[0].cells, 8)}); "
            f"{in_order} and _ for any other{schema.hint}"
        )
    elif not any(chooser.given.values()):
        # Lists with times come as both `t i j` and `i j t`, so the customary order may be wrong.
        ends = [index for index, field in enumerate(fields) if schema.fields[field].kind == "id"]
        epochs = [{bool(_EPOCH.fullmatch(r.cells[n])) for r in rows if r.cells[2:]} for n in ends]
        if {True} in epochs and {False} in epochs:
            number = ends[epochs.index({True})] + 1
            raise InputError(f"has no header, and column {number} looks like times; {in_order}")
        if "weight" in schema.fields:
            fields = _edge_fields(rows, width, ignored=chooser.given)
            doubt = _doubt_about_title(rows, fields)
    filled = mode(max(n for n, cell in enumerate(row.cells, 1) if cell) for row in rows)
    return Header(separator, names, 0, rows[0].line, fields, _may_tag(rows), filled, doubt)


def _edge_fields(rows: list[_Row], width: int, ignored: Container[str]) -> tuple[str, ...]:
    """Find the weight or epoch time that SNAP and KONECT files put after an edge's two ends."""
    fields = ["source", "target"]
    for index in range(2, width):
        cells = [cell for row in rows for cell in row.cells[index : index + 1] if cell]
        numbers = sum(bool(re.fullmatch(r"[-+.,\deE]+", c) or _TIME.fullmatch(c)) for c in cells)
        field = "_" if not cells else "time" if _TIME.fullmatch(cells[-1]) else "weight"
        if field not in ignored and cells and (numbers < 0.9 * len(cells) or field in fields):
            raise InputError(
                f"has no header, and column {index + 1} ({cells[0]!r}) is no plain weight or "
                f"time; to leave it out, give --fields {','.join(fields)}"
            )
        fields.append(field)
    return tuple(fields)


def _doubt_about_title(rows: list[_Row], fields: tuple[str, ...]) -> str:
    """Warn of a first edge that could be a title of two cells. Refuse one that is set apart."""
    first, *others = [row for row in rows if row.filled > 1] or rows
    if not others or _NUMERIC.match(first.cells[0]) or _recur(first.cells[:2], others):
        return ""
    doubt = f"line {first.line} ({first.text[:60]!r}) may be no edge"
    remedy = "put '# ' before it if it is a title or header"
    if others[0].line > first.line + 1:
        raise InputError(f"{doubt}; {remedy}, or give --fields {','.join(fields)} if not")
    return f"{doubt}, but is read as one; {remedy}"


def _recur(words: Iterable[str], rows: list[_Row]) -> bool:
    return not {*words}.isdisjoint(cell for row in rows for cell in row.cells)
