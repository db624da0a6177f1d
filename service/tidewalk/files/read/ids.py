"""Parses the ids in a file, and undoes what spreadsheets and data frames do to them."""

import polars as pl

from tidewalk.files.read.numbers import refuse_rounded
from tidewalk.files.write.escaping import FORMULA

_WHOLE = r"^-?\d+(\.0*|\.\d+e\+\d\d)?$"
_ROUNDED = r"^\d([.,]\d{1,8})?E\+\d\d$"
_GROUPED = r"^[1-9]\d{0,2}([,\u{a0}\u{202f}]\d{3})+$"
_PLACEHOLDERS = ["na", "n/a", "nan", "null", "none", "total", "totals", "sum"]


class IdParser:
    """Parses ids as integers if a whole block is plain integers, and else as text, so 007 stays."""

    def __init__(self, sample: pl.Series, *, unescape: bool) -> None:
        self._unescape = unescape
        ids = sample.cast(pl.String).drop_nulls().unique().str.strip_chars()
        ids = ids.filter(~ids.str.to_lowercase().is_in(["", *_PLACEHOLDERS]))
        # Among whole numbers, 7.0 is 7 after a trip through floats, and NA is a missing id.
        self._numbered = len(ids) > 0 and ids.str.contains(f"{_WHOLE}|{_GROUPED}").all()

    def __call__(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_integer() and cells.dtype != pl.UInt64:
            return cells.cast(pl.Int64)
        cells = cells.cast(pl.String)
        distinct = cells.unique().drop_nulls()
        if _are_integers(distinct):
            return cells.cast(pl.Int64)
        refuse_rounded(distinct, _ROUNDED, "id")
        cleaned = distinct.to_frame("id").select(self._cleaned(pl.col("id"))).to_series()
        if not cleaned.equals(distinct):
            cells = cells.replace_strict(distinct, cleaned, default=None)
        return cells.cast(pl.Int64) if _are_integers(cleaned.drop_nulls()) else cells

    def _cleaned(self, name: pl.Expr) -> pl.Expr:
        name = name.str.strip_chars().str.normalize("NFC")
        if self._unescape:
            was_escaped = name.str.starts_with("'") & name.str.contains(FORMULA)
            name = pl.when(was_escaped).then(name.str.slice(1)).otherwise(name)
        if self._numbered:
            number = name.cast(pl.Float64, strict=False)
            name = (
                pl.when(name.str.to_lowercase().is_in(_PLACEHOLDERS))
                .then(None)
                .when(name.str.contains(_GROUPED))
                .then(name.str.replace_all(r"\D", ""))
                .when(name.str.contains(r"\.\d+e\+") & (number % 1 == 0) & (number.abs() < 2**53))
                .then(number.cast(pl.Int64, strict=False).cast(pl.String))
                .otherwise(name.str.replace(r"^(-?\d+)\.0*$", "$1"))
            )
        name = name.str.replace_all("\u00a0", " ", literal=True)
        return pl.when(~name.is_in(["", "#N/A", "#REF!", "#VALUE!"])).then(name)


def _are_integers(ids: pl.Series) -> bool:
    return ids.cast(pl.Int64, strict=False).cast(pl.String).equals(ids)
