"""A hash of all the source code that a kernel could have compiled into it."""

import functools
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent

# Parsing every file would add a noticeable delay to each start. ruff forbids relative imports.
_IMPORT = re.compile(
    r"^ *(?:from|import) tidewalk\b([\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE
)


def owner_of(file: Path) -> Path:
    """The top folder of tidewalk that holds the file, such as `graph`, or else the file itself."""
    return next((folder for folder in file.parents if folder.parent == _PACKAGE), file)


@functools.cache
def fingerprint(owner: Path) -> str:
    """Hash every module under `owner`, and all of tidewalk that they import, however indirectly."""
    waiting = list(owner.rglob("*.py")) if owner.is_dir() else [owner]
    sources: dict[Path, str] = {}
    while waiting:
        file = waiting.pop()
        if file not in sources:
            sources[file] = file.read_text(encoding="utf-8")
            waiting += _imported_files(sources[file])
    return hashlib.sha256("\0".join(sources[file] for file in sorted(sources)).encode()).hexdigest()


def _imported_files(source: str) -> Iterator[Path]:
    for module, names in _IMPORT.findall(source):
        yield from _files_of(module)
        for name in re.findall(r"\w+", names):  # each name may be a module itself
            yield from _files_of(f"{module}.{name}")


@functools.cache
def _files_of(module: str) -> list[Path]:
    path = _PACKAGE.joinpath(*module.split("."))
    return [file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]
