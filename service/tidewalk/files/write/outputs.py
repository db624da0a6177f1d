"""Makes a command's output files appear together and whole, or not at all."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tidewalk.errors import InputError
from tidewalk.files.locations import Location, hidden_folder, path_of, reaching, store_of

_DEVICES = (Path("/dev"), Path("/dev/fd"))


class Outputs:
    """A context manager. Files are drafted near their place, and moved there on success.

    Those for a URL are drafted in the temporary folder, and all are uploaded before any is moved.
    """

    def __init__(self, inputs: Iterable[Location]) -> None:
        self._inputs = set(map(_resolved, inputs))
        self._drafts: dict[Location, Path] = {}
        self._uploads: dict[Location, Location] = {}  # for each folder behind a URL, a hidden one
        self._named: list[Location] = []
        self._folders = ExitStack()

    def draft(self, path: Location) -> Path:
        """Return a temporary path to write to, which becomes `path` if the command succeeds."""
        place = _resolved(path)
        if place in self._inputs or place in self._drafts:
            role = "an input" if place in self._inputs else "another output"
            raise InputError(f"{path} is {role} too; choose another place to write to")
        near = self._nearest_folder(place)
        with reaching(path):
            exists = place.exists()
            is_other = exists and not place.is_file()
        if exists and not self._inputs.isdisjoint(place.parents):
            raise InputError(f"{path} is in a folder of inputs; choose another place to write to")
        # Moving a draft there would replace a device such as /dev/null, or the log that
        # /dev/stdout leads to.
        if path.parent in _DEVICES or is_other:
            raise InputError(f"{path} is not a regular file; choose another place to write to")
        try:
            folder = tempfile.TemporaryDirectory(prefix=".tidewalk-", dir=near)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error
        self._drafts[place] = Path(self._folders.enter_context(folder), path.name)
        self._named.append(path)
        return self._drafts[place]

    def _nearest_folder(self, place: Location) -> Path | None:
        """For a URL there is none. It is tried now, so that a refusal comes before the work."""
        if isinstance(place, Path):
            return next(folder for folder in place.parents if folder.exists())
        if place.parent not in self._uploads:
            hidden = self._folders.enter_context(hidden_folder(place.parent))
            self._uploads[place.parent] = hidden
            with reaching(place.parent):
                (hidden / ".trial").write_bytes(b"")
        return None

    def summary(self) -> str:
        folders: dict[str, list[str]] = {}
        for path in self._named:
            folders.setdefault(str(path.parent).rstrip("/"), []).append(path.name)
        return "\n".join(
            f"wrote to {folder}/: {', '.join(names)}" for folder, names in folders.items()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        with self._folders:
            if error_type is None:
                self._publish()

    def _publish(self) -> None:
        uploaded = {}
        for place, draft in self._drafts.items():
            if not isinstance(place, Path):
                uploaded[place] = path_of(self._uploads[place.parent] / place.name)
                with reaching(place):
                    store_of(place).put_file(str(draft), uploaded[place])
        for place, draft in self._drafts.items():
            if isinstance(place, Path):
                place.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(place)
            else:
                with reaching(place):
                    store_of(place).mv(uploaded[place], place.path)


def _resolved(path: Location) -> Location:
    # A URL that ends in a slash is the same folder as one that does not.
    return path.resolve() if isinstance(path, Path) else (path / "_").parent
