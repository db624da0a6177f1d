"""Parses numbers that have a decimal point or a decimal comma."""

import polars as pl

from tidewalk.errors import InputError

BLANKS = ["", "NA", "NaN", "nan", "null", "NULL"]
NUMBER = r"^[-−+]?[.,]?\d[\d.,\s']*([eE][-+]?\d+)?$"  # with either decimal mark
_EITHER = r"^[-−+]?[1-9]\d{0,2},\d{3}$"  # 1,234
_THOUSANDS_COMMAS = r"^[-−+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_DECIMAL_COMMA = r"^[-−+]?[\d.\s']*,\d+([eE][-+]?\d+)?$"
_DECIMAL_POINT = r"^[-−+]?(\d*\.(\d{1,2}|\d{4,})|0\.\d+)$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}([\s'MARK]\d{3})+(POINT\d*)?$"


def decimal_mark(cells: pl.Series, separator: str) -> str:
    """Work out the cells' decimal mark. If all are like 1,234, a ; separator means a comma."""
    with_comma = cells.filter(cells.str.contains(",", literal=True)).str.strip_chars()
    if with_comma.is_empty():
        return "."
    either = with_comma.filter(with_comma.str.contains(_EITHER))
    telling = with_comma.filter(~with_comma.str.contains(_EITHER))
    commas = int(telling.str.contains(_DECIMAL_COMMA).sum())
    points = int(cells.str.contains(_DECIMAL_POINT).sum())
    points += int(telling.str.contains(_THOUSANDS_COMMAS).sum())
    if commas or points or either.is_empty():
        return "," if commas > points else "."
    if separator == ";":
        return ","
    raise InputError(f"the comma in {either[0]!r} may mark decimals or thousands; give --decimal")


def parse_numbers(cells: pl.Series, mark: str) -> pl.Series:
    """Parse cells as floats, giving null for any that is not a finite number."""
    if cells.dtype != pl.String:
        numbers = cells.cast(pl.Float64, strict=False)
    elif mark == ",":
        numbers = _tidied(cells, ",", ".")
    else:
        numbers = cells.cast(pl.Float64, strict=False)
        if len(untidy := (numbers.is_null() & cells.is_not_null()).arg_true()):
            numbers.scatter(untidy, _tidied(cells[untidy], ".", ","))
    return numbers.scatter((~numbers.is_finite()).arg_true(), None)


def refuse_rounded(cells: pl.Series, pattern: str, noun: str) -> None:
    """Refuse values like 3.67E+08, which merges several ids, or leaves a time hours off."""
    if cells.dtype == pl.String and len(rounded := cells.filter(cells.str.contains(pattern))):
        raise InputError(
            f"the {noun} {rounded.min()!r} has been rounded by a spreadsheet; "
            "export the file again with that column as text"
        )


def _tidied(cells: pl.Series, mark: str, thousands: str) -> pl.Series:
    cell = pl.col("cell")
    grouped = cell.str.contains(_GROUPED.replace("MARK", thousands).replace("POINT", f"[{mark}]"))
    return (
        cells.to_frame("cell")
        .select(cell.str.normalize("NFKC").str.strip_chars().str.replace("−", "-", literal=True))
        .select(
            pl.when(grouped).then(cell.str.replace_all(rf"[\s'{thousands}]", "")).otherwise(cell)
        )
        .select(cell.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False))
        .to_series()
    )
