"""Parses the further columns of pings that a space's rules name. Their values stay text."""

import polars as pl

from tidewalk.files.read.numbers import BLANKS, NUMBER, parse_numbers
from tidewalk.files.read.values import mostly


def is_numeric(sample: pl.Series) -> bool:
    """Whether most of a column's values are numbers, so that NA among them is a blank."""
    return mostly(_stripped(sample.unique()).replace(BLANKS, None).drop_nulls(), NUMBER)


def parse_text(cells: pl.Series) -> pl.Series:
    return _stripped(cells).str.normalize("NFC").replace("", None)


def parse_numeric_text(cells: pl.Series, mark: str) -> pl.Series:
    """Respell only the numbers that the engine could not read, so that 007 stays as it is."""
    text = _stripped(cells).replace(BLANKS, None)
    rows = text.str.contains(r"[,\s'−]").arg_true()
    respelt = parse_typed_numbers(parse_numbers(text[rows], mark))
    return text.scatter(rows, respelt.fill_null(text[rows])) if len(rows) else text


def parse_typed_numbers(cells: pl.Series) -> pl.Series:
    """Spell numbers as the engine does, so that 7.0 and 7 are one value."""
    return _stripped(cells).str.replace(r"(\.\d*[1-9])0+$|\.0+$", "$1")


def _stripped(cells: pl.Series) -> pl.Series:
    filled = cells.fill_nan(None) if cells.dtype.is_float() else cells
    return filled.cast(pl.String).str.strip_chars()
