"""Keeps a spreadsheet from running an id in a CSV file as a formula."""

import polars as pl

_NUMBER = r"^-?\d+(\.\d+)?$"
# What a spreadsheet would run, or a reader skip. Apostrophes count so that escaping can be undone.
FORMULA = r"^'*([-=+@\t\r]|# )"


def escaped(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that looks like a formula. `IdParser` takes it off again."""
    risky = text.str.contains(FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(risky).then("'" + text).otherwise(text)
