"""Writes contacts and encounters as GeoJSON points, for QGIS, kepler.gl and the like."""

import polars as pl

from tidewalk.files.write.tables import TableFile
from tidewalk.files.write.times import as_text

_OPENING = b'{"type":"FeatureCollection","features":['
_TIMES = ("start", "confirmed", "end", "closest_time")


class GeoJsonFile(TableFile):
    """Takes rows with `lat` and `lon`. Times are ISO 8601, which map tools animate."""

    def write(self, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        seconds = rows["seconds"] if "seconds" in rows.columns else rows["end"] - rows["start"]
        times = (as_text(rows[name]) for name in _TIMES if name in rows.columns)
        properties = rows.drop("lat", "lon", "x", "y").with_columns(
            *times, seconds=seconds.round(3)
        )
        feature = pl.struct(
            type=pl.lit("Feature"),
            geometry=pl.struct(
                type=pl.lit("Point"), coordinates=pl.concat_list(pl.col("lon", "lat").round(7))
            ),
            properties=pl.lit(properties.to_struct()),
        )
        self._file.write(b",\n" if self._file.tell() else _OPENING + b"\n")
        self._file.write(rows.select(feature.struct.json_encode().str.join(",\n")).item().encode())

    def _finish(self) -> None:
        self._file.write((b"" if self._file.tell() else _OPENING) + b"\n]}\n")
