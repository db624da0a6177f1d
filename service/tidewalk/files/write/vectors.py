"""Writes vectors as word2vec text or binary, or as Parquet, according to the file's suffix."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidewalk.errors import InputError
from tidewalk.files.locations import Location

_UNWRITTEN = {".gz", ".bz2", ".xz", ".zip", ".csv", ".tsv", ".json", ".npy", ".npz", ".kv"}
_UNWRITTEN |= {".pq", ".jsonl", ".xlsx"}


def check_vector_path(path: Location, as_of: bool) -> None:
    if as_of and path.suffix.lower() != ".parquet":
        raise InputError("only Parquet can hold the snapshots of --every; name the file .parquet")
    if path.suffix.lower() in _UNWRITTEN:
        raise InputError(
            f"vectors are not written as {path.suffix}; name the file .txt for word2vec text, "
            ".bin for word2vec binary, or .parquet"
        )


def vector_keys(ids: pl.Series, path: Path) -> pl.Series:
    """Return the ids as this file will spell them. In word2vec files, spaces become `_`."""
    if path.suffix.lower() == ".parquet" or ids.dtype != pl.String:
        return ids
    keys = ids.str.replace_all(r"\s", "_")
    for key in keys.filter(keys.is_duplicated()).head(1):
        raise InputError(
            f"word2vec files have no spaces in ids, so two would become {key!r}; "
            "write to a .parquet file instead"
        )
    return keys


def vector_rows(keys: pl.Series, vectors: NDArray[np.float32], model: str) -> pl.DataFrame:
    return pl.DataFrame({"node": keys, "vector": vectors}).with_columns(model=pl.lit(model))


def write_vectors(path: Path, keys: pl.Series, vectors: NDArray[np.float32], model: str) -> None:
    with path.open("wb") as file:
        if path.suffix.lower() == ".parquet":
            vector_rows(keys, vectors, model).write_parquet(file)
            return
        file.write(b"%d %d\n" % vectors.shape)
        if path.suffix.lower() == ".bin":
            for key, vector in zip(keys, vectors.astype("<f4", copy=False), strict=True):
                file.write(f"{key} ".encode() + vector.tobytes() + b"\n")
        else:
            rows = pl.from_numpy(vectors, orient="row").insert_column(0, keys.alias("node"))
            rows.write_csv(file, include_header=False, separator=" ", quote_style="never")
