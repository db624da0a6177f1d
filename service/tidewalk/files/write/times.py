"""Formats times for people and for GeoJSON."""

import polars as pl


def as_text(seconds: pl.Series) -> pl.Series:
    """Format epoch seconds as ISO 8601 in UTC, to the millisecond."""
    moments = (seconds * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    return moments.dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
