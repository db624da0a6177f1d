"""Writes contacts as GeoJSON points, for QGIS, kepler.gl and the like."""

import polars as pl

from tidewalk.files.write.tables import TableFile
from tidewalk.files.write.times import as_text

_OPENING = b'{"type":"FeatureCollection","features":['


class GeoJsonFile(TableFile):
    """Takes contacts with `lat` and `lon`. Times are ISO 8601, which map tools animate."""

    def write(self, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        start, end = rows["start"], rows["end"]
        feature = pl.struct(
            type=pl.lit("Feature"),
            geometry=pl.struct(
                type=pl.lit("Point"), coordinates=pl.concat_list(pl.col("lon", "lat").round(7))
            ),
            properties=pl.struct(
                "a", "b", start=as_text(start), end=as_text(end), seconds=(end - start).round(3)
            ),
        )
        self._file.write(b",\n" if self._file.tell() else _OPENING + b"\n")
        self._file.write(rows.select(feature.struct.json_encode().str.join(",\n")).item().encode())

    def _finish(self) -> None:
        self._file.write((b"" if self._file.tell() else _OPENING) + b"\n]}\n")
