"""Lists the files in folders and zip archives, and brings those within reach that need it."""

import re
import stat
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import polars as pl

from tidewalk.errors import InputError, TidewalkError
from tidewalk.files.locations import Location, is_web, path_of, reaching, store_of
from tidewalk.files.read.containers import checked_zip
from tidewalk.files.read.text import File
from tidewalk.files.words import listing

STREAMED_BYTES = 16_000_000  # a smaller file behind a URL is copied, as it is opened many times
PARQUET, WORKBOOKS = (".parquet", ".pq"), (".xlsx", ".xlsm")
_TABLE = r"(?i)\.([ct]sv|parquet|pq|(geo|nd)?jsonl?|gpx|plt|xlsx|mtx|edgelist|edges|zip)$"
_NO_DATA = r"(?i)(^|/)([._~]|(readme|licen[cs]e|meta)\b[^/]*$)"

Tell = Callable[[str], None]


@contextmanager
def blaming(name: Location) -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise InputError(f"{name}: is nested too deeply, by hundreds of levels") from error
    except (TidewalkError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{name}: {str(error).splitlines()[0]}") from error


def list_files(paths: Sequence[Location], encoding: str, tell: Tell) -> list[File]:
    """These files, and the tables in these folders and archives. None is read or unpacked."""
    files = []
    for path in paths:
        with blaming(path):
            files += _in_folder(path, encoding, tell)
    listed = []
    for file in files:
        with blaming(file.name):
            listed += _in_archive(file, tell) if file.path.suffix.lower() == ".zip" else [file]
    stems = Counter(file.plain_name.stem for file in listed)
    return [
        file._replace(label=file.plain_name.stem if len(stems) == len(listed) else _posix(file))
        for file in listed
    ]


def _posix(file: File) -> str:
    return file.name.as_posix() if isinstance(file.name, Path) else str(file.name)


def _in_folder(name: Location, encoding: str, tell: Tell) -> list[File]:
    path = name.absolute()  # a worker has another working folder
    with reaching("it"):
        status = path.stat()
        if is_web(path) or stat.S_ISREG(status.st_mode):
            return [File(path, name, encoding, status.st_size or 0)]
        if not stat.S_ISDIR(status.st_mode):
            raise InputError("is not a regular file; save the data to one first")
        if isinstance(path, Path):
            found = (each for each in path.rglob("*") if each.is_file())
            sizes = {each.relative_to(path): each.stat().st_size for each in found}
        else:
            keys = path.fs.find(path.path, detail=True).items()
            sizes = {
                Path(key).relative_to(path.path): about["size"]
                for key, about in keys
                if not key.endswith("/")  # a console makes these for empty folders
            }
    files = {
        inner: File(path.joinpath(*inner.parts), name.joinpath(*inner.parts), encoding, size)
        for inner, size in sizes.items()
    }
    return _tables(files, name, tell)


def _in_archive(file: File, tell: Tell) -> list[File]:
    files = {}
    with _unpacking(file) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                parts = [part for part in member.filename.split("/") if part not in ("", ".", "..")]
                name = file.name.joinpath(*parts)
                files[Path(*parts)] = file._replace(name=name, member=member.filename)
    return _tables(files, file.name, tell)


def _tables(files: dict[Path, File], folder: Location, tell: Tell) -> list[File]:
    """Without a usual ending, any file may be a table."""
    data = [path for path in sorted(files) if not re.search(_NO_DATA, path.as_posix())]
    taken = [path for path in data if re.search(_TABLE, files[path].plain_name.name)] or data
    if not taken:
        raise InputError("holds no files of data")
    if others := sorted(files.keys() - taken):
        tell(f"files left out of {folder.name}: {len(others):,} ({listing(others, 5)})")
    return [files[path] for path in taken]


def is_read_in_place(file: File) -> bool:
    """Parquet and workbooks are read by libraries that need them on a disk."""
    if isinstance(file.path, Path) or file.member:
        return not file.member
    is_text = file.plain_name.suffix.lower() not in (*PARQUET, *WORKBOOKS)
    return is_text and file.size > STREAMED_BYTES and not is_web(file.path)


def fetched(files: Iterable[File], new_folder: Callable[[], Path]) -> Iterator[File]:
    """Yield the files, each unpacked or copied to a new folder if it is not read in place."""
    for (_, packed), group in groupby(files, lambda file: (file.path, bool(file.member))):
        alike = list(group)
        if packed:
            folder = new_folder()
            with blaming(alike[0].path), _unpacking(alike[0]) as archive:
                paths = [Path(archive.extract(file.member, folder)) for file in alike]
            yield from (f.written_to(p, f.encoding) for f, p in zip(alike, paths, strict=True))
        else:
            yield from (f if is_read_in_place(f) else _copied(f, new_folder()) for f in alike)


def _copied(file: File, folder: Path) -> File:
    url = file.path
    # Folders like day=3 are columns of Parquet.
    columns = (part for part in url.parts[:-1] if re.fullmatch(r"\w+=[^/\\]*", part))
    copy = folder.joinpath(*columns, "copy" + re.sub(r"[^\w.]", "", url.suffix))
    copy.parent.mkdir(parents=True, exist_ok=True)
    with reaching(url):
        store_of(url).get_file(path_of(url), str(copy))
    return file.written_to(copy, file.encoding)


@contextmanager
def _unpacking(file: File) -> Iterator[zipfile.ZipFile]:
    try:
        with file.open_bytes() as packed:
            yield checked_zip(packed, file.size)
    except (RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot be unpacked: {error}") from error
