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


@functools.cache
def fingerprint(module: Path) -> str:
    """Hash a module, and all of tidewalk that it imports, however indirectly."""
    waiting = [module]
    digests: dict[Path, bytes] = {}
    while waiting:
        file = waiting.pop()
        if file not in digests:
            digests[file], imported = _read(file)
            waiting += imported
    return hashlib.sha256(b"".join(digests.values())).hexdigest()


@functools.cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the files that it imports."""
    source = file.read_text(encoding="utf-8")
    return hashlib.sha256(source.encode()).digest(), list(_imported_files(source))


def _imported_files(source: str) -> Iterator[Path]:
    for module, names in _IMPORT.findall(source):
        yield from _files_of(module)
        for name in re.findall(r"\w+", names):  # each name may be a module itself
            yield from _files_of(f"{module}.{name}")


@functools.cache
def _files_of(module: str) -> list[Path]:
    path = _PACKAGE.joinpath(*module.split("."))
    return [file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]
