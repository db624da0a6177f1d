"""An engine's whole state as plain data, and the file that holds it."""

import io
import json
import os
import zipfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tidewalk.errors import InputError

_LONG_WRITE_BYTES = 2**20


class LiveArray(np.ndarray[Any, Any]):
    """Marks an array of a state that its engine goes on writing, to spare a copy.

    Any mix of its earlier and later values makes a sound state, if the arrays are read in order.
    """


class State(NamedTuple):
    """`meta` is JSON and has the keys `kind` and `format`. No array holds Python objects."""

    meta: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def require(self, kind: str, newest_format: int) -> None:
        """Refuse the state of another engine, or of a later release."""
        if self.meta.get("kind") != kind:
            raise InputError(f"this is a saved {self.meta.get('kind')}, not a {kind}")
        if type(self.meta.get("format")) is not int or self.meta["format"] < 1:
            raise self.damaged("it has no format number")
        if self.meta["format"] > newest_format:
            raise InputError(
                f"this {kind} has format {self.meta['format']}, and this release reads up to "
                f"{newest_format}; upgrade tidewalk"
            )

    def damaged(self, fault: str) -> InputError:
        """The error to raise for a state that no release can have written."""
        return InputError(f"this saved {self.meta.get('kind', 'state')} is damaged: {fault}")


def _members(state: State) -> dict[str, Any]:
    return {"meta": np.frombuffer(json.dumps(state.meta).encode(), np.uint8), **state.arrays}


def _write(state: State, file: IO[bytes]) -> None:
    np.savez(file, allow_pickle=False, **_members(state))


def pack(state: State) -> bytes:
    file = io.BytesIO()
    _write(state, file)
    return file.getvalue()


class _Buffers(io.RawIOBase):
    """A file that joins short writes, and keeps a long one without copying it."""

    def __init__(self) -> None:
        self.buffers: list[Any] = [bytearray()]

    def write(self, data: Any) -> int:
        if len(data) < _LONG_WRITE_BYTES:
            self.buffers[-1] += data
        else:
            self.buffers += [data, bytearray()]
        return len(data)


def pack_in_place(state: State) -> list[Any]:
    """Return buffers that `unpack` reads once joined. No array may change while they are in use."""
    file = _Buffers()
    with zipfile.ZipFile(file, "w") as archive:
        for name, given in _members(state).items():
            array = np.asarray(given, order="C")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_2_0(member, npy.header_data_from_array_1_0(array))
                member.write(array.reshape(-1).view(np.uint8).data)
    return file.buffers


def unpack(packed: bytes) -> State:
    return load_state(io.BytesIO(packed))


def save_state(state: State, path: str | os.PathLike[str]) -> None:
    """Write an .npz file, whole or not at all."""
    partial = Path(f"{os.fspath(path)}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            _write(state, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load_state(source: str | os.PathLike[str] | IO[bytes]) -> State:
    try:
        with np.load(source, allow_pickle=False) as file:
            arrays = dict(file)
        return State({**json.loads(arrays.pop("meta").tobytes())}, arrays)
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, TypeError) as error:
        raise InputError(f"{source} is damaged, or was not saved by tidewalk") from error
