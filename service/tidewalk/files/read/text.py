"""Reads a text file, compressed or not, as blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from backports import zstd

from tidewalk.errors import InputError, LimitError

BLOCK_CHARACTERS = 8_000_000
HEAD_CHARACTERS = 100_000
MAX_LINE_CHARACTERS = 1_000_000
UNPACKERS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}


class Block(NamedTuple):
    """Lines in UTF-8. Each has a line feed before it, and the last one after it too.

    The leading line feed keeps polars from taking text such as "x^" for a zlib header.
    """

    data: bytes
    first_line: int
    done: float  # the share of the file that has been read


class File(NamedTuple):
    path: Path
    name: Path  # what the user calls it, which differs for a member of an archive
    encoding: str

    @property
    def plain_name(self) -> Path:
        """The name without the ending of its compression."""
        return self.name.with_suffix("") if self.name.suffix.lower() in UNPACKERS else self.name

    @contextmanager
    def open(self) -> Iterator[tuple[io.TextIOWrapper, io.BufferedReader]]:
        """Yield the text, and the file on disk that it comes from."""
        unpacker = UNPACKERS.get(self.path.suffix.lower())
        try:
            with self.path.open("rb") as packed:
                unpacked = unpacker.open(packed) if unpacker else packed
                yield io.TextIOWrapper(unpacked, self.encoding), packed
        except UnicodeError as error:
            raise InputError(
                f"is not text in {self.encoding}; give its encoding, as in --encoding cp1252, "
                "or --encoding utf-16 for a spreadsheet's Unicode text"
            ) from error
        except (EOFError, OSError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
            raise InputError(f"cannot be read: {error}") from error

    def head(self) -> str:
        """Return enough of the first lines to tell the layout."""
        with self.open() as (lines, _):
            text = lines.read(HEAD_CHARACTERS) + lines.readline(MAX_LINE_CHARACTERS)
        if not (text := text.removeprefix("\ufeff")).strip():
            raise InputError("is empty")
        return text

    def blocks(self, size: int | None = None) -> Iterator[Block]:
        with self.open() as (lines, packed):
            first_line = 1
            while text := lines.read(size or BLOCK_CHARACTERS):
                text = text.removeprefix("\ufeff")
                data = b"".join((b"\n", text.encode(), _rest(lines, text).encode()))
                data += b"" if data.endswith(b"\n") else b"\n"
                yield Block(data, first_line, packed.tell() / self.path.stat().st_size)
                first_line += data.count(b"\n") - 1


def _rest(lines: io.TextIOWrapper, text: str) -> str:
    """Read on to the end of the last line in `text`, or of a quoted cell that is open there."""
    rest = lines.readline(MAX_LINE_CHARACTERS)
    if len(rest) == MAX_LINE_CHARACTERS:
        raise LimitError(f"has a line of over {MAX_LINE_CHARACTERS:,} characters")
    if ('"' in text or '"' in rest) and (text.count('"') + rest.count('"')) % 2:
        for line in islice(lines, 1000):
            rest += line
            if line.count('"') % 2:
                break
    return rest
