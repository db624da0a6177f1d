"""Makes a command's output files appear together and whole, or not at all."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tidewalk.errors import InputError

_DEVICES = (Path("/dev"), Path("/dev/fd"))


class Outputs:
    """A context manager. Files are drafted near their place, and moved there on success."""

    def __init__(self, inputs: Iterable[Path]) -> None:
        self._inputs = {path.resolve() for path in inputs}
        self._drafts: dict[Path, Path] = {}
        self._named: list[Path] = []
        self._folders = ExitStack()

    def draft(self, path: Path) -> Path:
        """Return a temporary path to write to, which becomes `path` if the command succeeds."""
        place = path.resolve()
        if place in self._inputs or place in self._drafts:
            role = "an input" if place in self._inputs else "another output"
            raise InputError(f"{path} is {role} too; choose another place to write to")
        if place.exists() and not self._inputs.isdisjoint(place.parents):
            raise InputError(f"{path} is in a folder of inputs; choose another place to write to")
        # Moving a draft there would replace a device such as /dev/null, or the log that
        # /dev/stdout leads to.
        if path.parent in _DEVICES or (place.exists() and not place.is_file()):
            raise InputError(f"{path} is not a regular file; choose another place to write to")
        parent = next(folder for folder in place.parents if folder.exists())
        try:
            folder = tempfile.TemporaryDirectory(prefix=".tidewalk-", dir=parent)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error
        self._drafts[place] = Path(self._folders.enter_context(folder), path.name)
        self._named.append(path)
        return self._drafts[place]

    def summary(self) -> str:
        folders: dict[Path, list[str]] = {}
        for path in self._named:
            folders.setdefault(path.parent, []).append(path.name)
        return "\n".join(
            f"wrote to {folder}/: {', '.join(names)}" for folder, names in folders.items()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        with self._folders:
            for place, draft in self._drafts.items():
                if error_type is None:
                    place.parent.mkdir(parents=True, exist_ok=True)
                    draft.replace(place)
