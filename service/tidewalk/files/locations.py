"""Lets an fsspec URL, such as s3://bucket/key, stand wherever a path does."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tidewalk.errors import InputError, MissingExtra, TidewalkError

if TYPE_CHECKING:
    from upath import UPath

Location: TypeAlias = "Path | UPath"

_URL = re.compile(r"[A-Za-z][\w+.-]+(://|::.*://)")  # one letter is a drive


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def locate(text: str) -> Location:
    """A path or a URL. Only a URL loads fsspec."""
    if not is_url(text):
        return Path(text)
    import fsspec
    from upath import UPath

    protocol = text.partition(":")[0]
    if protocol not in fsspec.available_protocols():
        raise InputError(f"{text}: fsspec knows no protocol {protocol!r}")
    try:
        fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        if protocol in ("s3", "s3a"):
            raise MissingExtra(text, "s3") from error
        raise InputError(f"{text}: {error}") from error
    with reaching(text):
        url = UPath(text)
    return Path(url.path) if url.protocol in ("file", "local") else url


def is_web(place: Location) -> bool:
    """A web server lists no folders, and need not send parts of a file."""
    return not isinstance(place, Path) and place.protocol in ("http", "https")


def matches(place: Location) -> list[Location]:
    """What a URL stands for. No shell expands the * in one."""
    if isinstance(place, Path):
        return [place]
    with reaching(place):
        if "*" in place.path and not is_web(place):
            found: list[Location] = [*map(place.with_segments, sorted(place.fs.glob(place.path)))]
        else:
            found = [place] if place.exists() else []
    if not found:
        raise InputError(f"{place} does not exist")
    return found


@contextmanager
def reaching(place: object) -> Iterator[None]:
    """Name the place in an error. Each store's library has its own, such as for credentials."""
    try:
        yield
    except TidewalkError:
        raise
    except Exception as error:
        cause = next(iter(str(error).splitlines()), "") or type(error).__name__
        raise InputError(f"cannot reach {place}: {cause}") from error


@contextmanager
def hidden_folder(within: Location) -> Iterator[Location]:
    """A new folder in this one, or on a disk in the nearest that exists. It goes with its files."""
    name = f".tidewalk-{secrets.token_hex(8)}"
    with reaching(within):
        if isinstance(within, Path):
            place = within.resolve()
            folder: Location = next(f for f in (place, *place.parents) if f.exists()) / name
        else:
            # fsspec would make a bucket whose name was mistyped.
            if is_web(within) or not any(each.exists() for each in (within, *within.parents)):
                raise InputError(f"cannot write to {within}: there is no such bucket or folder")
            folder = within / name
        store_of(folder).makedirs(path_of(folder), exist_ok=True)
    try:
        yield folder
    finally:
        with reaching(folder):
            _remove(folder)


def _remove(folder: Location, attempts: int = 5) -> None:
    """Another process may add or remove a file meanwhile."""
    store, path = store_of(folder), path_of(folder)
    store.invalidate_cache()
    try:
        if store.exists(path):
            store.rm(path, recursive=True)
    except OSError:
        if attempts == 1:
            raise
        _remove(folder, attempts - 1)


def store_of(place: Location) -> Any:
    """The fsspec file system of a place, in which it is called `path_of(place)`."""
    import fsspec

    return fsspec.filesystem("file") if isinstance(place, Path) else place.fs


def path_of(place: Location) -> str:
    return str(place) if isinstance(place, Path) else place.path
