"""The folder through which workers hand their data to each other, and to the command."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tidewalk.errors import InputError
from tidewalk.files.locations import Location, hidden_folder, path_of, reaching, store_of
from tidewalk.files.read.external_sort import Place

_MARK = "in-use"


class UnseenError(InputError):
    """A worker cannot see what the command can. The message follows the worker's name."""


class Scratch(NamedTuple):
    """Each save is a new file, so a task that is run again disturbs nothing."""

    folder: Location

    def is_in_use(self) -> bool:
        """Whether this machine sees the folder, and the command has not ended."""
        with reaching(self.folder):
            store_of(self.folder).invalidate_cache()
            return bool(store_of(self.folder).isfile(self._path(_MARK)))

    def save(self, contents: Iterable[bytes]) -> list[Place]:
        name = uuid.uuid4().hex
        with reaching(self.folder), store_of(self.folder).open(self._path(name), "wb") as file:
            places = [Place(name, file.tell(), file.write(each)) for each in contents]
        # The mark goes before the folder is cleared, so either that or this removes the file.
        if not self.is_in_use():
            self.remove(name)
            raise InputError("the command has ended")
        return places

    def load(self, places: list[Place]) -> list[bytes]:
        filled = [place for place in places if place.size]  # S3 has no empty ranges
        paths = [self._path(place.file) for place in filled]
        starts, ends = [p.offset for p in filled], [p.offset + p.size for p in filled]
        with reaching(self.folder):
            contents = store_of(self.folder).cat_ranges(paths, starts, ends, on_error="raise")
            for content, place in zip(contents, filled, strict=True):
                if isinstance(content, Exception):
                    raise content
                if len(content) != place.size:
                    raise OSError(f"{place.file} has been cut short")
        found = dict(zip(filled, contents, strict=True))
        return [found.get(place, b"") for place in places]

    def remove(self, name: str) -> None:
        with reaching(self.folder), suppress(FileNotFoundError):
            store_of(self.folder).rm_file(self._path(name))

    def _path(self, name: str) -> str:
        return f"{path_of(self.folder)}/{name}"


@contextmanager
def new_scratch(within: Location) -> Iterator[Scratch]:
    with hidden_folder(within) as folder:
        scratch = Scratch(folder)
        with reaching(within):
            (folder / _MARK).write_bytes(b"")
        try:
            yield scratch
        finally:
            scratch.remove(_MARK)
